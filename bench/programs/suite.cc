// Ten kinds of benchmark from the standard library, each at SIZES sizes.
#include <algorithm>
#include <benchmark/benchmark.h>
#include <iterator>
#include <map>
#include <numeric>
#include <random>
#include <regex>
#include <sstream>
#include <unordered_map>

static std::vector<int> numbers(int count) {
    std::vector<int> list(count);
    std::generate(list.begin(), list.end(), std::minstd_rand());
    return list;
}

static std::string text_of(const std::vector<int> &list) {
    std::ostringstream out;
    for (int number : list) {
        out << number << ' ';
    }
    return out.str();
}

template <class Work> static void add(const char *name, Work work) {
    auto *family = benchmark::RegisterBenchmark(name, [work](benchmark::State &state) {
        const auto list = numbers(state.range(0));
        const auto text = text_of(list);
        for (auto _ : state) {
            auto result = work(list, text);
            benchmark::DoNotOptimize(result);
        }
    });
    for (int i = 0, sizes = std::stoi(getenv("SIZES")); i < sizes; i++) {
        family->Arg((8 << 2 * (i % 5)) + i / 5);
    }
}

template <class Map> static Map count_each(const std::vector<int> &list) {
    Map map;
    for (int number : list) {
        map[number]++;
    }
    return map;
}

int main(int count, char **arguments) {
    add("sum", [](auto &list, auto &) { return std::accumulate(list.begin(), list.end(), 0L); });
    add("copy", [](auto &list, auto &) { return list; });
    add("sort", [](auto list, auto &) { return std::sort(list.begin(), list.end()), list; });
    add("heap", [](auto list, auto &) { return std::make_heap(list.begin(), list.end()), list; });
    add("tree", [](auto &list, auto &) { return count_each<std::map<int, int>>(list); });
    add("hash", [](auto &list, auto &) { return count_each<std::unordered_map<int, int>>(list); });
    add("print", [](auto &list, auto &) { return text_of(list); });
    add("find", [](auto &, auto &text) { return text.find("00000"); });
    add("parse", [](auto &, auto &text) {
        std::istringstream in(text);
        return std::vector<int>(std::istream_iterator<int>(in), {});
    });
    add("match", [pattern = std::regex("12[3-5]+0 ")](auto &, auto &text) { return std::regex_search(text, pattern); });
    benchmark::Initialize(&count, arguments);
    benchmark::RunSpecifiedBenchmarks();
}
