# The front of dist/koboldish: see docs/building.md.
cmake_minimum_required(VERSION 3.21)
project(koboldish_unpacker LANGUAGES CXX)
include(../native/project_cxx.cmake)

add_executable(unpacker unpacker.cpp system_$<IF:$<PLATFORM_ID:Windows>,windows,posix>.cpp)
use_project_cxx(unpacker)
# For stb_image's zlib decoder, which saves depending on zlib.
target_include_directories(unpacker SYSTEM PRIVATE "${LLAMA_SOURCE}/vendor")

if(MSVC)
    set_target_properties(unpacker PROPERTIES MSVC_RUNTIME_LIBRARY MultiThreaded)
elseif(MINGW)
    target_link_options(unpacker PRIVATE -static -s)
elseif(NOT APPLE)
    target_link_options(unpacker PRIVATE -s)
endif()
