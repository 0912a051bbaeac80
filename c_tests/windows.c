// What only Windows has: access lists, and DLLs that are detached after every other thread has been killed.
// It is built as a DLL that uses the library, and again with -DHOST as the program that loads that DLL.
#ifdef HOST
#include <windows.h>

#include <stdio.h>
#include <string.h>
#include <tlhelp32.h>

static int count_threads(void) {
    const HANDLE all = CreateToolhelp32Snapshot(TH32CS_SNAPTHREAD, 0);
    THREADENTRY32 thread = {.dwSize = sizeof thread};
    int count = 0;
    for (BOOL more = Thread32First(all, &thread); more; more = Thread32Next(all, &thread)) {
        count += thread.th32OwnerProcessID == GetCurrentProcessId();
    }
    CloseHandle(all);
    return count;
}

static HMODULE load_and_call(const char *function) {
    const HMODULE user = LoadLibraryA("user.dll");
    ((void (*)(void))(void *)GetProcAddress(user, function))();
    return user;
}

// The arguments are a function of the DLL, and how to go on: return, ExitProcess or unload.
int main(int argc, char **argv) {
    if (argc != 3) return 2;
    const HMODULE user = load_and_call(argv[1]);
    if (strcmp(argv[2], "ExitProcess") == 0) ExitProcess(0);
    if (strcmp(argv[2], "return") == 0) return 0;
    FreeLibrary(user);
    const int threads = count_threads();
    for (int round = 0; round < 10; round++) FreeLibrary(load_and_call(argv[1]));
    Sleep(200);
    return GetModuleHandleA("user.dll") || !GetModuleHandleA("vkpjrt.dll") || count_threads() > threads;
}
#else
#include "support.h"

#include <windows.h>

#include <aclapi.h>
#include <sddl.h>

static vkpjrt_client *client;
static vkpjrt_executable *add;
static vkpjrt_buffer *x;

__declspec(dllexport) void start_work(void) {
    client = new_client();
    add = compile(client, ADD, NULL);
    x = upload(vkpjrt_client_device(client, 0), X);
    for (int run = 0; run < 200; run++) {
        vkpjrt_buffer *arguments[] = {x, upload(vkpjrt_client_device(client, 0), Y)};
        OK(vkpjrt_executable_execute(add, arguments, 2, NULL, &x, 1));
        vkpjrt_buffer_free(arguments[0]);
        vkpjrt_buffer_free(arguments[1]);
    }
}

static void free_handles(void) {
    vkpjrt_buffer_free(x);
    vkpjrt_executable_free(add);
    vkpjrt_client_free(client);
    client = NULL;
}

__declspec(dllexport) void start_work_and_free(void) {
    start_work();
    free_handles();
}

// As the destructor of a C++ global does.
BOOL WINAPI DllMain(HINSTANCE self, DWORD reason, void *is_exiting) {
    (void)self;
    if (reason == DLL_PROCESS_DETACH && is_exiting && client) {
        float values[4];
        FAILS(vkpjrt_buffer_read(x, values, sizeof values), FAILED_PRECONDITION, "the process is exiting");
        free_handles();
        puts("freed");
        fflush(stdout);
    }
    return TRUE;
}

static bool load_report_has(const char *words) {
    const vkpjrt_setting setting = {"cache_dir", "cache"};
    const vkpjrt_client_options options = {.struct_size = sizeof options, .settings = &setting, .setting_count = 1};
    OK(vkpjrt_client_create(&options, &client));
    add = compile(client, ADD, NULL);
    vkpjrt_load_report report = {.struct_size = sizeof report};
    OK(vkpjrt_executable_load_report(add, &report));
    const bool has = strstr(report.text, words);
    free_handles();
    return has;
}

__declspec(dllexport) void open_the_cache_to_everybody(void) {
    CHECK(load_report_has("has no entry") && load_report_has("driver cache used"));
    PSECURITY_DESCRIPTOR rules;
    CHECK(ConvertStringSecurityDescriptorToSecurityDescriptorA("D:(A;OICI;FA;;;WD)", SDDL_REVISION_1, &rules, NULL));
    CHECK(SetFileSecurityA("cache\\vkpjrt-programs", DACL_SECURITY_INFORMATION, rules));
    CHECK(load_report_has("another user can write"));
}
#endif
