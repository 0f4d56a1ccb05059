// One unit of a large C++ program: containers, algorithms and streams over types of its own, all of which runs once.
// bench/inlining makes the others by renaming the namespace in the object file.
#include <algorithm>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <numeric>
#include <optional>
#include <set>
#include <sstream>
#include <string>
#include <unordered_map>
#include <variant>
#include <vector>

namespace unit_000 {

template <int KIND> struct Record {
    long id;
    std::string name;
    bool operator<(const Record &other) const {
        return std::tie(name, id) < std::tie(other.name, other.id);
    }
};

template <int KIND> __attribute__((noinline)) long exercise(int count) {
    std::vector<Record<KIND>> records;
    for (long i = 0; i < count; i++) {
        records.push_back({i, std::to_string(i * 7919 % 1009) + " is a name too long to be kept in place"});
    }
    std::stable_sort(records.begin(), records.end(), [](const auto &a, const auto &b) { return a.id % 7 < b.id % 7; });
    std::set<Record<KIND>> unique(records.begin(), records.end());
    std::sort(records.begin(), records.end());
    std::map<std::string, std::shared_ptr<Record<KIND>>> by_name;
    std::unordered_map<long, std::optional<Record<KIND>>> by_id;
    std::deque<std::variant<long, Record<KIND>>> queue;
    std::ostringstream text;
    std::function<void(const Record<KIND> &)> add = [&](const auto &record) {
        by_name[record.name] = std::make_shared<Record<KIND>>(record);
        by_id[record.id] = record;
        queue.emplace_back(record);
        text << record.id << record.name;
    };
    std::for_each(unique.begin(), unique.end(), add);
    return std::accumulate(queue.begin(), queue.end(), long(text.str().size()),
                           [](long sum, const auto &item) { return sum + long(item.index()); });
}

volatile long result = exercise<0>(50) + exercise<1>(50) + exercise<2>(50);

} // namespace unit_000
