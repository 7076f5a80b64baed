"""Vulkan's and CUDA's toolkits from the package registries, for a Linux that has none to use."""

import re
import shutil
from pathlib import Path

from buildtools import gpus
from buildtools.cache import cache_folder, once
from buildtools.commands import BuildError, run, say
from buildtools.packages import conda_prefix, pip_install
from buildtools.target import Target

CUDA_PARTS = ("cuda-nvcc", "cuda-crt", "nvvm", "cuda-runtime", "cuda-cccl", "cublas", "nvml-dev")
CUDA_LIBRARIES = ("cudart", "cublas", "cublasLt")
CUDA_VERSION = "13.0"


def toolkit_options(name: str, target: Target) -> dict[str, str]:
    """For CMake. Empty where it will find the machine's own toolkit."""
    if not target.is_cross:
        try:
            gpus.require_toolkit(name)
        except BuildError as error:
            if name == "metal" or (target.platform, target.machine) != ("linux", "x86_64"):
                raise
            say(f"{error}, or let this build go on with one from the package registries.")
        else:
            return {}
    if name == "vulkan":
        return _vulkan(target)
    if name != "cuda" or target.is_cross:
        raise BuildError(f"{name} cannot be compiled for Windows here. Leave it out.")
    return _cuda(target)


def fetched_libraries(module: Path) -> list[Path]:
    """What a back end needs of a fetched toolkit, whose folder the system does not search."""
    cmake_cache = module.parents[1] / "CMakeCache.txt"
    if "ggml-cuda" not in module.name or bytes(_cuda_packages()) not in cmake_cache.read_bytes():
        return []
    (folder,) = _cuda_packages().glob("nvidia/cu[0-9]*/lib")
    return [file for name in CUDA_LIBRARIES for file in folder.glob(f"lib{name}.so.*")]


def _cuda_packages() -> Path:
    return cache_folder() / "tools" / f"cuda-{CUDA_VERSION}" / "packages"


def _vulkan(target: Target) -> dict[str, str]:
    # Apart, so that a cross compiler sees no header of Linux's. With spirv-tools 2026.2, shaderc
    # stops at "Invalid capability operand".
    compiler = conda_prefix("glslc", "linux-64", "shaderc=2026.3", "spirv-tools=2026.3")
    headers = conda_prefix("vulkan-headers", "linux-64", "libvulkan-headers>=1.4", "spirv-headers")
    loader = headers / "stubs" / ("vulkan-1.dll" if target.is_cross else "libvulkan.so.1")
    _write_stub(loader, headers / "include/vulkan/vulkan_core.h", r"VKAPI_CALL (vk\w+)", target)
    return {
        "Vulkan_GLSLC_EXECUTABLE": str(compiler / "bin" / "glslc"),
        "Vulkan_INCLUDE_DIR": str(headers / "include"),
        "Vulkan_LIBRARY": str(loader),
        "SPIRV-Headers_DIR": str(headers / "share" / "cmake" / "SPIRV-Headers"),
    }


def _cuda(target: Target) -> dict[str, str]:
    packages = _cuda_packages()
    pip_install("CUDA", packages, [f"nvidia-{part}=={CUDA_VERSION}.*" for part in CUDA_PARTS])
    (root,) = packages.glob("nvidia/cu[0-9]*")

    def complete() -> None:
        """Wheels hold no links, and nothing of the driver."""
        driver = root / "lib" / "stubs" / "libcuda.so.1"
        _write_stub(driver, root / "include" / "cuda.h", r"\b(cu[A-Z]\w+)", target)
        links = {file.with_suffix(""): file for file in (*root.glob("lib/*.so.*"), driver)}
        for link, file in (links | {root / "lib64": root / "lib"}).items():
            link.unlink(missing_ok=True)
            link.symlink_to(file.name)
        shutil.copy(next(packages.glob("nvidia_cublas-*/**/License.txt")), root / "EULA.txt")

    once(root / "done", "", complete)
    return {"CMAKE_CUDA_COMPILER": str(root / "bin" / "nvcc"), "CUDAToolkit_ROOT": str(root)}


def _write_stub(library: Path, header: Path, function: str, target: Target) -> None:
    """Only to link against: the real library comes with the user's driver."""

    def compile_it() -> None:
        names = sorted(set(re.findall(function, header.read_text(encoding="utf-8"))))
        source = library.with_name(f"{library.name}.c")
        source.write_text("".join(f"void {name}(void) {{}}\n" for name in names))
        compiler = target.cmake_options.get("CMAKE_C_COMPILER", "cc")
        naming = [] if target.is_cross else [f"-Wl,-soname,{library.name}"]
        run(f"Writing {library.name}", [compiler, "-shared", *naming, source, "-o", library])

    once(library.with_name(f"{library.name}.done"), "", compile_it)
