// What the tests of the PJRT table share.
#ifndef PJRT_SUPPORT_H
#define PJRT_SUPPORT_H

#include "support.h"
#include "xla/pjrt/c/pjrt_c_api.h"

static const PJRT_Api *api;

// Declares `name` as a function's arguments, calls the function, and expects it to succeed.
#define CALL(function, name, ...) CALL_IN(api, function, name, __VA_ARGS__)
#define CALL_IN(table, function, name, ...)                                                         \
    PJRT_##function##_Args name = {.struct_size = PJRT_##function##_Args_STRUCT_SIZE, __VA_ARGS__}; \
    CHECK(!(table)->PJRT_##function(&name))

// Reads and frees an error through its own table.
static inline bool is_error(PJRT_Error *error, PJRT_Error_Code code) {
    const char *message;
    size_t length;
    CHECK(error);
    error->vtable->message(error, &message, &length);
    const bool matches = error->vtable->get_code(error) == code && length > 0;
    error->vtable->destroy(error);
    return matches;
}

#endif
