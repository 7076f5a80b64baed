# Only the project's own checks ask for this: a newer compiler's warning must not stop a user.
option(WARNINGS_AS_ERRORS "Fail on any warning in the project's own C++" OFF)

function(use_project_cxx target)
    set_target_properties(${target} PROPERTIES
        CXX_STANDARD 17
        CXX_STANDARD_REQUIRED ON
        CXX_EXTENSIONS OFF)
    if(MSVC)
        target_compile_definitions(${target} PRIVATE NOMINMAX _CRT_SECURE_NO_WARNINGS)
        # /EHc would assume that llama.cpp's C functions cannot throw, and they do.
        target_compile_options(${target} PRIVATE
            /W3 /utf-8 /bigobj /EHc- $<$<BOOL:${WARNINGS_AS_ERRORS}>:/WX>)
    else()
        target_compile_options(${target} PRIVATE
            -Wall -Wextra -Wpedantic $<$<BOOL:${WARNINGS_AS_ERRORS}>:-Werror>)
    endif()
endfunction()
