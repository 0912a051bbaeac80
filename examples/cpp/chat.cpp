// Chats from one blob. Its entry "prefill" reads any number of tokens and "decode" reads one, with the same weights.
//     python ../chat/export_for_cpp.py exported && cd exported
//     vkpjrt compile prefill.mlirbc decode.mlirbc --weights model.safetensors -o chat.blob
//     c++ -std=c++17 ../chat.cpp $(pkg-config --cflags --libs vkpjrt) && ./a.out . 200
#include <vkpjrt.h>

#include <algorithm>
#include <fstream>
#include <iostream>
#include <iterator>
#include <map>
#include <memory>
#include <regex>
#include <sstream>
#include <stdexcept>
#include <string>
#include <vector>

namespace {

using Tokens = std::vector<int32_t>;

template <class T>
using Owned = std::unique_ptr<T, void (*)(T *)>;

void check(vkpjrt_error *error) {
    if (Owned<vkpjrt_error> owned{error, vkpjrt_error_free}) throw std::runtime_error(vkpjrt_error_message(error));
}

// Calls a function whose last parameter receives a handle.
template <class T, class Function, class... Arguments>
Owned<T> make(void (*free)(T *), Function function, Arguments... arguments) {
    T *handle;
    check(function(arguments..., &handle));
    return {handle, free};
}

class Model {
  public:
    explicit Model(const std::string &path)
        : client_(make(vkpjrt_client_free, vkpjrt_client_create, nullptr)),
          device_(vkpjrt_client_device(client_.get(), 0)),
          blob_(make(vkpjrt_blob_free, vkpjrt_blob_from_file, path.c_str())),
          prefill_(load("prefill")),
          decode_(load("decode")) {
        // Both take the tokens, their first position, and then the cache.
        for (size_t index = 2; index < vkpjrt_executable_parameter_count(decode_.get()); index++) {
            const vkpjrt_type *type = vkpjrt_executable_parameter_type(decode_.get(), index);
            const int64_t zero = 0;
            const std::vector<int64_t> strides(type->rank, 0);
            cache_.push_back(make(vkpjrt_buffer_free, vkpjrt_buffer_from_strided, device_, VKPJRT_MEMORY_DEVICE, type,
                                  &zero, strides.data()));
        }
    }

    // Adds tokens to the conversation, and gives the likeliest next one.
    int32_t read(const Tokens &tokens) {
        const int64_t length = tokens.size();
        if (position_ + length > vkpjrt_buffer_type(cache_.at(0).get())->dims[0])
            throw std::runtime_error("the conversation is longer than the cache");
        const auto token_buffer = upload({VKPJRT_ELEMENT_I32, 1, &length}, tokens.data(), length);
        const auto position_buffer = upload({VKPJRT_ELEMENT_I32, 0, nullptr}, &position_, 1);
        std::vector<vkpjrt_buffer *> arguments{token_buffer.get(), position_buffer.get()}, results(1 + cache_.size());
        for (const auto &buffer : cache_) arguments.push_back(buffer.get());
        check(vkpjrt_executable_execute(length == 1 ? decode_.get() : prefill_.get(), arguments.data(),
                                        arguments.size(), nullptr, results.data(), results.size()));
        position_ += length;

        // The cache was donated, so the results hold the same memory, updated in place.
        for (size_t index = 0; index < cache_.size(); index++) cache_[index].reset(results[1 + index]);
        const Owned<vkpjrt_buffer> result{results[0], vkpjrt_buffer_free};
        int32_t next;
        check(vkpjrt_buffer_read(result.get(), &next, sizeof next));
        return next;
    }

  private:
    Owned<vkpjrt_executable> load(const char *entry) const {
        vkpjrt_load_options options{};
        options.struct_size = sizeof options;
        options.entry = entry;
        options.progress = [](void *name, double fraction) {
            std::cerr << "\rLoading " << static_cast<const char *>(name) << ": " << int(100 * fraction)
                      << (fraction < 1 ? "%" : "%\n");
            return true;
        };
        options.progress_data = const_cast<char *>(entry);
        return make(vkpjrt_executable_free, vkpjrt_client_deserialize, client_.get(), device_, blob_.get(), &options);
    }

    Owned<vkpjrt_buffer> upload(const vkpjrt_type &type, const int32_t *values, size_t count) const {
        return make(vkpjrt_buffer_free, vkpjrt_buffer_from_host, device_, VKPJRT_MEMORY_DEVICE, &type, values,
                    count * sizeof *values);
    }

    Owned<vkpjrt_client> client_;
    const vkpjrt_device *device_;
    Owned<vkpjrt_blob> blob_;
    Owned<vkpjrt_executable> prefill_, decode_;
    std::vector<Owned<vkpjrt_buffer>> cache_;
    int32_t position_ = 0;
};

std::vector<Tokens> read_rows(const std::string &path) {
    std::ifstream file(path);
    if (!file) throw std::runtime_error("cannot read " + path);
    std::vector<Tokens> rows;
    for (std::string line; std::getline(file, line);) {
        std::istringstream numbers(line);
        rows.emplace_back(std::istream_iterator<int32_t>(numbers), std::istream_iterator<int32_t>());
    }
    return rows;
}

// Byte-level BPE. It splits words as SmolLM2 does, but takes all that is not ASCII for letters.
class Tokenizer {
  public:
    explicit Tokenizer(const std::string &folder) {
        for (const Tokens &row : read_rows(folder + "/vocabulary.txt")) {
            texts_[row.at(0)].assign(row.begin() + 1, row.end());
            if (row.size() == 2) bytes_[char(row[1])] = row[0];
        }
        for (const Tokens &row : read_rows(folder + "/merges.txt"))
            merges_.emplace(std::pair(row.at(0), row.at(1)), Merge{merges_.size(), row.at(2)});
    }

    void encode(const std::string &text, Tokens &tokens) const {
        static const std::regex word(R"('(s|t|re|ve|m|ll|d)| ?[^\s\d[:punct:]]+|\d| ?[[:punct:]]+|\s+(?!\S)|\s+)");
        for (std::sregex_iterator match(text.begin(), text.end(), word), end; match != end; ++match) {
            Tokens parts;
            for (char byte : match->str())
                if (bytes_.count(byte)) parts.push_back(bytes_.at(byte));
            while (merge_best(parts)) continue;
            tokens.insert(tokens.end(), parts.begin(), parts.end());
        }
    }

    std::string decode(int32_t token) const { return texts_.count(token) ? texts_.at(token) : ""; }

  private:
    struct Merge {
        size_t rank;
        int32_t token;
    };

    bool merge_best(Tokens &parts) const {
        size_t best_at = 0;
        const Merge *best = nullptr;
        for (size_t at = 0; at + 1 < parts.size(); at++) {
            const auto found = merges_.find({parts[at], parts[at + 1]});
            if (found != merges_.end() && (!best || found->second.rank < best->rank)) best = &found->second, best_at = at;
        }
        if (best) *parts.erase(parts.begin() + best_at) = best->token;
        return best;
    }

    std::map<int32_t, std::string> texts_;
    std::map<char, int32_t> bytes_;
    std::map<std::pair<int32_t, int32_t>, Merge> merges_;
};

void chat(const std::string &folder, int most_tokens) {
    const Tokenizer tokenizer(folder);
    const auto format = read_rows(folder + "/format.txt");
    const Tokens &after_question = format.at(1), &after_answer = format.at(2), &stops = format.at(3);
    Model model(folder + "/chat.blob");

    Tokens unread = format.at(0);
    for (std::string question; std::cerr << "> ", std::getline(std::cin, question);) {
        tokenizer.encode(question.substr(0, question.find('\r')), unread);
        unread.insert(unread.end(), after_question.begin(), after_question.end());
        for (int count = 0; count < most_tokens && !unread.empty(); count++) {
            unread = {model.read(unread)};
            if (std::count(stops.begin(), stops.end(), unread[0])) unread.clear();
            else std::cout << tokenizer.decode(unread[0]) << std::flush;
        }
        std::cout << std::endl;
        unread.insert(unread.end(), after_answer.begin(), after_answer.end());
    }
}

}  // namespace

int main(int argc, char **argv) try {
    if (argc != 3) throw std::runtime_error("usage: chat FOLDER MOST_TOKENS_IN_AN_ANSWER");
    chat(argv[1], std::stoi(argv[2]));
} catch (const std::exception &error) {
    std::cerr << error.what() << "\n";
    return 1;
}
