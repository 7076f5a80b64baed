// Wine 8 lacks this library. Rust's runtime, and so the SDKs that the tests use, need one call of it.
#include <windows.h>

#include <ntsecapi.h>

__declspec(dllexport) BOOL WINAPI ProcessPrng(BYTE * data, SIZE_T size) { return RtlGenRandom(data, (ULONG) size); }
