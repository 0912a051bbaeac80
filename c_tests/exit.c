// Handles are freed while the process exits, as a C++ global's destructor does: after the driver's own.
#include "support.h"

static vkpjrt_client *client;
static vkpjrt_executable *add;
static vkpjrt_buffer *x;

static void free_handles(void) {
    vkpjrt_buffer_free(x);
    vkpjrt_executable_free(add);
    vkpjrt_client_free(client);
    puts("freed");
}

int main(void) {
    CHECK(atexit(free_handles) == 0);
    client = new_client();
    add = compile(client, ADD, NULL);
    x = upload(vkpjrt_client_device(client, 0), X);
    CHECK(adds_up(add, x));
    return 0;
}
