// Runs stored blobs over two devices. Given X on one and Y on the other, each must leave their sum on both.
#include "support.h"

int main(int argc, char **argv) {
    const vkpjrt_setting twice = {"devices", "0,0"};
    const vkpjrt_client_options options = {.struct_size = sizeof options, .settings = &twice, .setting_count = 1};
    vkpjrt_client *client;
    OK(vkpjrt_client_create(&options, &client));
    for (int path = 1; path < argc; path++) {
        vkpjrt_blob *blob;
        vkpjrt_executable *executables[2];
        vkpjrt_buffer *shards[2], *sums[2];
        OK(vkpjrt_blob_from_file(argv[path], &blob));
        for (int index = 0; index < 2; index++) {
            const vkpjrt_device *device = vkpjrt_client_device(client, index);
            OK(vkpjrt_client_deserialize(client, device, blob, NULL, &executables[index]));
            shards[index] = upload(device, index == 0 ? X : Y);
        }
        OK(vkpjrt_executable_execute_together(executables, 2, shards, 1, NULL, sums, 1));
        for (int index = 0; index < 2; index++) {
            CHECK(holds(sums[index], SUM));
            vkpjrt_buffer_free(sums[index]);
            vkpjrt_buffer_free(shards[index]);
            vkpjrt_executable_free(executables[index]);
        }
        vkpjrt_blob_free(blob);
    }
    vkpjrt_client_free(client);
    printf("%d ran\n", argc - 1);
    return 0;
}
