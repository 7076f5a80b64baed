// What every part of the shim shares. These headers are plain C, because cffi reads them too.
// Text is UTF-8: a pointer and a length, or NUL-terminated where it is a path or a name.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
#define KB_BEGIN extern "C" {
#define KB_END }
#else
#define KB_BEGIN
#define KB_END
#endif

KB_BEGIN

typedef enum { KB_OK, KB_INVALID_INPUT, KB_FAILED } kb_status;

// Why this thread's last call did not return KB_OK.
const char * kb_last_error(void);

// Loads the back ends in `folder`. Call it once, before anything else.
kb_status kb_start(const char * folder);

// Whether llama.cpp's own log goes to standard error.
void kb_show_log(bool shown);

// Bytes of a length that only the shim knows. The caller frees them.
typedef struct kb_bytes kb_bytes;
const char * kb_bytes_data(const kb_bytes * bytes);
size_t kb_bytes_size(const kb_bytes * bytes);
void kb_bytes_free(kb_bytes * bytes);

KB_END
