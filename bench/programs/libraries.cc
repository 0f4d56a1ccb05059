// Real libraries that come as source, for building with several compilers and options: libraries TASK
#define STB_DXT_IMPLEMENTATION
#define STB_IMAGE_IMPLEMENTATION
#define STB_IMAGE_WRITE_IMPLEMENTATION
#define STB_PERLIN_IMPLEMENTATION
#define STB_SPRINTF_IMPLEMENTATION
#define STBI_ONLY_JPEG
#define STBI_ONLY_PNG

#include <cstring>

#include <stb/stb_dxt.h>
#include <stb/stb_image.h>
#include <stb/stb_image_write.h>
#include <stb/stb_perlin.h>
#include <stb/stb_sprintf.h>

#include <algorithm>
#include <cstdio>
#include <map>
#include <random>
#include <string>
#include <unordered_map>
#include <vector>

namespace {

using Bytes = std::vector<unsigned char>;

constexpr int SIDE = 512, CHANNELS = 4;

Bytes picture() {
    Bytes pixels(SIDE * SIDE * CHANNELS);
    std::minstd_rand noise;
    for (int at = 0; at < SIDE * SIDE * CHANNELS; at++) {
        int x = at / CHANNELS % SIDE, y = at / CHANNELS / SIDE;
        pixels[at] = (x * x + y * y * (at % CHANNELS)) / 700 + noise() % 4;
    }
    return pixels;
}

void append(void *file, void *data, int size) {
    Bytes &bytes = *static_cast<Bytes *>(file);
    bytes.insert(bytes.end(), static_cast<unsigned char *>(data), static_cast<unsigned char *>(data) + size);
}

long decode(const Bytes &file) {
    int width = 0, height = 0, channels = 0;
    stbi_image_free(stbi_load_from_memory(file.data(), file.size(), &width, &height, &channels, 0));
    return width;
}

long png() {
    Bytes file;
    stbi_write_png_to_func(append, &file, SIDE, SIDE, CHANNELS, picture().data(), 0);
    return decode(file);
}

long jpeg() {
    Bytes pixels = picture();
    long sum = 0;
    for (int quality = 50; quality < 100; quality += 8) {
        Bytes file;
        stbi_write_jpg_to_func(append, &file, SIDE, SIDE, CHANNELS, pixels.data(), quality);
        sum += decode(file);
    }
    return sum;
}

long textures() {
    Bytes pixels = picture();
    unsigned char block[16];
    long sum = 0;
    for (size_t at = 0; at < 6 * pixels.size(); at += 64) {
        stb_compress_dxt_block(block, &pixels[at % pixels.size()], true, STB_DXT_HIGHQUAL);
        sum += block[9];
    }
    return sum;
}

long noise() {
    float sum = 0;
    for (int at = 0; at < 400000; at++) {
        sum += stb_perlin_fbm_noise3(at % 500 * 0.02F, at / 500 * 0.02F, 0.5F, 2, 0.5F, 4);
    }
    return sum;
}

template <int (*print)(char *, int, const char *, ...)> long format() {
    char text[100];
    long sum = 0;
    for (int i = 0; i < 200000; i++) {
        sum += print(text, sizeof text, "%d: %s %.3f %x", i, "item", i / 7.0, i * 31);
    }
    return sum;
}

int libc_print(char *text, int size, const char *form, ...) {
    va_list arguments;
    va_start(arguments, form);
    int length = vsnprintf(text, size, form, arguments);
    va_end(arguments);
    return length;
}

std::vector<int> numbers() {
    std::vector<int> all(600000);
    std::generate(all.begin(), all.end(), std::minstd_rand());
    return all;
}

long sort() {
    std::vector<int> all = numbers();
    std::sort(all.begin(), all.end());
    return all[0];
}

long heap_sort() {
    std::vector<int> all = numbers();
    std::make_heap(all.begin(), all.end());
    std::sort_heap(all.begin(), all.end());
    return all[0];
}

long libc_sort() {
    std::vector<int> all = numbers();
    qsort(all.data(), all.size(), sizeof(int),
          [](const void *a, const void *b) { return *static_cast<const int *>(a) - *static_cast<const int *>(b); });
    return all[0];
}

template <class Map> long count_words() {
    Map counts;
    for (int number : numbers()) {
        counts["word" + std::to_string(number % 20000)]++;
    }
    return counts.size();
}

} // namespace

int main(int argc, char **argv) {
    const std::map<std::string, long (*)()> tasks = {
        {"png", png},
        {"jpeg", jpeg},
        {"textures", textures},
        {"noise", noise},
        {"stb_format", format<stbsp_snprintf>},
        {"libc_format", format<libc_print>},
        {"sort", sort},
        {"heap_sort", heap_sort},
        {"libc_sort", libc_sort},
        {"tree", count_words<std::map<std::string, int>>},
        {"hash_table", count_words<std::unordered_map<std::string, int>>},
    };
    return argc != 2 || printf("%ld\n", tasks.at(argv[1])()) < 0;
}
