// Embeds sentences with one blob, whatever their number and length, and prints how like the first each is.
//     python export.py exported
//     vkpjrt compile exported/model.mlirbc --weights exported/model.safetensors -o model.blob
//     cc embed.c $(pkg-config --cflags --libs vkpjrt)
//     ./a.out model.blob exported/vocab.txt "A man plays guitar." "Someone makes music." "It rains."
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <vkpjrt.h>

enum { MOST_TOKENS = 512, MOST_PIECES = 1 << 17, LONGEST_PIECE = 128 };

// WordPiece's vocabulary. A piece that continues a word starts with "##".
static char pieces[MOST_PIECES][LONGEST_PIECE];
static int piece_count;

static void fail(const char *message) {
    fprintf(stderr, "%s\n", message);
    exit(1);
}

static void check(vkpjrt_error *error) {
    if (error) fail(vkpjrt_error_message(error));
}

static void read_vocabulary(const char *path) {
    FILE *file = fopen(path, "r");
    if (!file) fail("cannot open the vocabulary");
    for (; piece_count < MOST_PIECES && fgets(pieces[piece_count], LONGEST_PIECE, file); piece_count++)
        pieces[piece_count][strcspn(pieces[piece_count], "\r\n")] = 0;
    fclose(file);
}

static int32_t find(const char *piece) {
    for (int32_t token = 0; token < piece_count; token++)
        if (strcmp(pieces[token], piece) == 0) return token;
    return -1;
}

// Appends a word as its longest pieces, and gives the new count. Only ASCII letters are made lower case.
static int add_word(const char *word, int size, int32_t *tokens, int count) {
    const int before = count;
    for (int start = 0, end; start < size && count < MOST_TOKENS - 1; start = end) {
        int32_t token = -1;
        for (end = size; end > start; end--) {
            char piece[LONGEST_PIECE + 1];
            snprintf(piece, sizeof piece, "%s%.*s", start ? "##" : "", end - start, word + start);
            for (char *letter = piece; *letter; letter++) *letter = (char)tolower((unsigned char)*letter);
            if ((token = find(piece)) >= 0) break;
        }
        if (token < 0) return tokens[before] = find("[UNK]"), before + 1;
        tokens[count++] = token;
    }
    return count;
}

// Gives the number of tokens. A sentence with too many is cut short.
static int tokenize(const char *text, int32_t *tokens) {
    int count = 0;
    tokens[count++] = find("[CLS]");
    for (int size; *text; text += size ? size : 1) {
        size = 0;
        while (text[size] && !isspace((unsigned char)text[size]) && !ispunct((unsigned char)text[size])) size++;
        count = add_word(text, ispunct((unsigned char)*text) ? 1 : size, tokens, count);
    }
    tokens[count++] = find("[SEP]");
    return count;
}

// Uploads the first `length` columns of rows that are MOST_TOKENS long.
static vkpjrt_buffer *upload(const vkpjrt_device *device, const void *rows, int batch, int length) {
    const int64_t dims[] = {batch, length}, strides[] = {MOST_TOKENS * sizeof(int32_t), sizeof(int32_t)};
    const vkpjrt_type type = {VKPJRT_ELEMENT_I32, 2, dims};
    vkpjrt_buffer *buffer;
    check(vkpjrt_buffer_from_strided(device, VKPJRT_MEMORY_DEVICE, &type, rows, strides, &buffer));
    return buffer;
}

int main(int argc, char **argv) {
    if (argc < 4) fail("usage: embed BLOB VOCABULARY SENTENCE...");
    char **sentences = argv + 3;
    int batch = argc - 3, length = 0;
    int32_t(*tokens)[MOST_TOKENS] = calloc(batch, sizeof *tokens), (*mask)[MOST_TOKENS] = calloc(batch, sizeof *mask);
    if (!tokens || !mask) fail("out of memory");
    read_vocabulary(argv[2]);
    for (int row = 0; row < batch; row++) {
        const int count = tokenize(sentences[row], tokens[row]);
        for (int column = 0; column < count; column++) mask[row][column] = 1;
        if (count > length) length = count;
    }

    vkpjrt_client *client;
    vkpjrt_blob *blob;
    vkpjrt_executable *model;
    check(vkpjrt_client_create(NULL, &client));
    const vkpjrt_device *device = vkpjrt_client_device(client, 0);
    check(vkpjrt_blob_from_file(argv[1], &blob));
    check(vkpjrt_client_deserialize(client, device, blob, NULL, &model));

    // The arguments' sizes decide the result's.
    vkpjrt_buffer *arguments[] = {upload(device, tokens, batch, length), upload(device, mask, batch, length)}, *result;
    check(vkpjrt_executable_execute(model, arguments, 2, NULL, &result, 1));
    const int64_t width = vkpjrt_buffer_type(result)->dims[1];
    float *embeddings = malloc(vkpjrt_buffer_size(result));
    check(vkpjrt_buffer_read(result, embeddings, vkpjrt_buffer_size(result)));
    for (int row = 0; row < batch; row++) {
        double cosine = 0;
        for (int64_t column = 0; column < width; column++) cosine += embeddings[column] * embeddings[row * width + column];
        printf("%9.6f  %s\n", cosine, sentences[row]);
    }

    free(embeddings), free(mask), free(tokens);
    vkpjrt_buffer_free(result), vkpjrt_buffer_free(arguments[0]), vkpjrt_buffer_free(arguments[1]);
    vkpjrt_executable_free(model);
    vkpjrt_blob_free(blob);
    vkpjrt_client_free(client);
    return 0;
}
