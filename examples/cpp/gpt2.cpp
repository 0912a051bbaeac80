// Generates text with GPT-2 from exported StableHLO and a mapped safetensors file. The library is
// opened at run time, so an application can treat it as optional.
//     python ../gpt2/export.py exported
//     c++ -std=c++17 gpt2.cpp $(pkg-config --cflags vkpjrt) -ldl && ./a.out libvkpjrt.so.0 exported 40
#include <dlfcn.h>
#include <vkpjrt.h>

#include <chrono>
#include <fstream>
#include <iostream>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

namespace {

void *library;

// API(buffer_read) is the library's vkpjrt_buffer_read, with the header's type.
#define API(name) reinterpret_cast<decltype(&vkpjrt_##name)>(symbol("vkpjrt_" #name))

void *symbol(const char *name) {
    if (void *address = dlsym(library, name)) return address;
    throw std::runtime_error(dlerror());
}

template <class T>
using Owned = std::unique_ptr<T, void (*)(T *)>;

void check(vkpjrt_error *error) {
    if (Owned<vkpjrt_error> owned{error, API(error_free)}) throw std::runtime_error(API(error_message)(error));
}

// Calls a function whose last parameter receives a handle.
template <class T, class Function, class... Arguments>
Owned<T> make(void (*free)(T *), Function function, Arguments... arguments) {
    T *handle;
    check(function(arguments..., &handle));
    return {handle, free};
}

std::vector<std::string> read_pieces(const std::string &path, char separator) {
    std::ifstream file(path, std::ios::binary);
    std::vector<std::string> pieces;
    for (std::string piece; std::getline(file, piece, separator);) pieces.push_back(piece);
    if (pieces.empty()) throw std::runtime_error("cannot read " + path);
    return pieces;
}

class Generator {
  public:
    Generator(const vkpjrt_client *client, const std::string &folder)
        : device_(API(client_device)(client, 0)), step_(compile(client, folder)) {
        // What is left after the weights: the cache, then the token and its position.
        for (size_t index = 0; index + 2 < API(executable_parameter_count)(step_.get()); index++) {
            const vkpjrt_type *type = API(executable_parameter_type)(step_.get(), index);
            const float zero = 0;
            const std::vector<int64_t> strides(type->rank, 0);
            cache_.push_back(make(API(buffer_free), API(buffer_from_strided), device_, VKPJRT_MEMORY_DEVICE, type,
                                  &zero, strides.data()));
        }
    }

    // Reads one more token, and gives the likeliest next one.
    int32_t step(int32_t token) {
        if (position_ == API(buffer_type)(cache_.at(0).get())->dims[1]) throw std::runtime_error("the cache is full");
        std::vector<vkpjrt_buffer *> arguments, results(1 + cache_.size());
        for (const auto &buffer : cache_) arguments.push_back(buffer.get());
        const auto token_buffer = upload(cache_.size(), token), position_buffer = upload(cache_.size() + 1, position_++);
        arguments.insert(arguments.end(), {token_buffer.get(), position_buffer.get()});
        check(API(executable_execute)(step_.get(), arguments.data(), arguments.size(), nullptr, results.data(),
                                      results.size()));

        // The cache was donated, so the results hold the same memory, updated in place.
        for (size_t index = 0; index < cache_.size(); index++) cache_[index].reset(results[1 + index]);
        const Owned<vkpjrt_buffer> next{results[0], API(buffer_free)};
        check(API(buffer_read)(next.get(), &token, sizeof token));
        return token;
    }

  private:
    Owned<vkpjrt_executable> compile(const vkpjrt_client *client, const std::string &folder) const {
        const auto weights = make(API(weights_free), API(weights_open), (folder + "/model.safetensors").c_str());
        vkpjrt_compile_options options{};
        options.struct_size = sizeof options;
        options.weights = weights.get();
        options.bind_by_name = true;
        const std::string source = read_pieces(folder + "/step.mlir", '\0')[0];
        return make(API(executable_free), API(client_compile), client, device_, source.data(), source.size(), &options);
    }

    Owned<vkpjrt_buffer> upload(size_t parameter, int32_t value) const {
        return make(API(buffer_free), API(buffer_from_host), device_, VKPJRT_MEMORY_DEVICE,
                    API(executable_parameter_type)(step_.get(), parameter), &value, sizeof value);
    }

    const vkpjrt_device *device_;
    Owned<vkpjrt_executable> step_;
    std::vector<Owned<vkpjrt_buffer>> cache_;
    int32_t position_ = 0;
};

void generate(const std::string &folder, int count) {
    const auto client = make(API(client_free), API(client_create), nullptr);
    const auto vocabulary = read_pieces(folder + "/vocabulary.bin", '\0');
    Generator generator(client.get(), folder);

    int32_t next = 0;
    for (const auto &word : read_pieces(folder + "/prompt.txt", ' ')) {
        std::cout << vocabulary.at(std::stoi(word)) << std::flush;
        next = generator.step(std::stoi(word));
    }
    std::string tokens;
    const auto start = std::chrono::steady_clock::now();
    for (int index = 0; index < count; index++) {
        std::cout << vocabulary.at(next) << std::flush;
        tokens += " " + std::to_string(next);
        next = generator.step(next);
    }
    const std::chrono::duration<double> seconds = std::chrono::steady_clock::now() - start;
    std::cout << "\n\n" << count / seconds.count() << " tokens per second\nTokens:" << tokens << "\n";
}

}  // namespace

int main(int argc, char **argv) try {
    if (argc != 4) throw std::runtime_error("usage: gpt2 LIBRARY FOLDER TOKEN_COUNT");
    library = dlopen(argv[1], RTLD_NOW);
    if (!library) throw std::runtime_error(dlerror());
    generate(argv[2], std::stoi(argv[3]));
} catch (const std::exception &error) {
    std::cerr << error.what() << "\n";
    return 1;
}
