// Each benchmark's name ends in the number of turns that it times. Without CASES, this is Catch2's own code.
#define CATCH_CONFIG_ENABLE_BENCHMARKING
#ifndef CASES
#define CATCH_CONFIG_MAIN
#endif
#include <catch2/catch.hpp>

#ifdef CASES
#include "loop.h"

TEST_CASE("no benchmark") {
    REQUIRE(1 + 1 == 2);
}

TEST_CASE("odd, \"name\" [1] <&>", "[!benchmark]") {
    loop(100000);
    BENCHMARK("<first> 100") {
        loop(100);
    };
    SECTION("part") {
        BENCHMARK_ADVANCED("set up 2000")(Catch::Benchmark::Chronometer meter) {
            loop(100000);
            meter.measure([] { loop(2000); });
            loop(100000);
        };
    }
}

TEST_CASE("clock") {
    BENCHMARK("reads 30000") {
        std::chrono::steady_clock::now();
        loop(30000);
        return std::chrono::steady_clock::now();
    };
}
#endif
