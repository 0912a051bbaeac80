// The library is opened, used and closed 100 times, and leaves no thread or descriptor behind.
#include "support.h"

#include <dirent.h>
#include <dlfcn.h>
#include <pthread.h>
#include <unistd.h>

// CALL(buffer_read, ...) calls the opened library's vkpjrt_buffer_read.
#define CALL(name, ...) (__extension__(__typeof__(&vkpjrt_##name)) dlsym(library, "vkpjrt_" #name))(__VA_ARGS__)

static int count_entries(const char *folder) {
    int count = 0;
    DIR *entries = opendir(folder);
    for (const struct dirent *entry; (entry = readdir(entries));) {
        // SwiftShader leaves a descriptor open each time that it is loaded.
        char target[64] = "";
        if (readlinkat(dirfd(entries), entry->d_name, target, sizeof target - 1) < 0 || !strstr(target, "swiftshader")) count++;
    }
    closedir(entries);
    return count;
}

// A thread of its own, which ends after the library is closed: no destructor of ours may dangle then.
static void *round_trip(void *path) {
    void *library = dlopen(path, RTLD_NOW);
    CHECK(library);
    vkpjrt_client *client;
    vkpjrt_executable *add;
    vkpjrt_buffer *arguments[2], *sum;
    float values[4];
    CHECK(!CALL(client_create, NULL, &client));
    const vkpjrt_device *device = CALL(client_device, client, 0);
    CHECK(!CALL(client_compile, client, device, ADD, strlen(ADD), NULL, &add));
    CHECK(!CALL(buffer_from_host, device, VKPJRT_MEMORY_DEVICE, &VECTOR, X, sizeof X, &arguments[0]));
    CHECK(!CALL(buffer_from_host, device, VKPJRT_MEMORY_DEVICE, &VECTOR, Y, sizeof Y, &arguments[1]));
    CHECK(!CALL(executable_execute, add, arguments, 2, NULL, &sum, 1));
    CHECK(!CALL(buffer_read, sum, values, sizeof values) && memcmp(values, SUM, sizeof SUM) == 0);
    CALL(client_free, client);
    CALL(executable_free, add);
    CALL(buffer_free, arguments[0]);
    CALL(buffer_free, arguments[1]);
    CALL(buffer_free, sum);
    CHECK(dlclose(library) == 0);
    return NULL;
}

int main(int argc, char **argv) {
    CHECK(argc == 2);
    const int threads = count_entries("/proc/self/task"), descriptors = count_entries("/proc/self/fd");
    for (int round = 0; round < 100; round++) {
        pthread_t thread;
        CHECK(pthread_create(&thread, NULL, round_trip, argv[1]) == 0 && pthread_join(thread, NULL) == 0);
    }
    // The kernel lists a joined thread for a moment longer.
    nanosleep(&(struct timespec){.tv_nsec = 100000000}, NULL);
    CHECK(count_entries("/proc/self/task") == threads && count_entries("/proc/self/fd") == descriptors);
    return 0;
}
