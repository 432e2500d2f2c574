#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <map>

namespace collectives {

// The numbers [begin, end).
struct Interval {
  uintptr_t begin = 0;
  uintptr_t end = 0;

  bool overlaps(Interval other) const { return begin < other.end && other.begin < end; }
  Interval within(Interval other) const {
    return {std::max(begin, other.begin), std::min(end, other.end)};
  }
};

constexpr Interval kAllNumbers{0, UINTPTR_MAX};

// Maps disjoint intervals to values. An operation takes logarithmic time, plus a step for each
// entry that it overlaps. The intervals that it is given must not be empty.
template <typename Value>
class IntervalMap {
 public:
  size_t size() const { return entries_.size(); }
  void clear() { entries_.clear(); }

  template <typename Predicate>
  bool anyIn(Interval interval, Predicate predicate) const {
    for (auto entry = entries_.upper_bound(interval.begin);
         entry != entries_.end() && entry->second.begin < interval.end; ++entry) {
      if (predicate(entry->second.value)) return true;
    }
    return false;
  }

  void erase(Interval interval) {
    splitAt(interval.begin);
    splitAt(interval.end);
    entries_.erase(entries_.upper_bound(interval.begin), entries_.upper_bound(interval.end));
  }

  void assign(Interval interval, const Value& value) {
    erase(interval);
    entries_.emplace(interval.end, Entry{interval.begin, value});
  }

  // Calls `change` with each part of `interval` and its value. A part that has none gets a new one.
  // Parts whose values become equal are merged.
  template <typename Change>
  void update(Interval interval, Change change) {
    splitAt(interval.begin);
    splitAt(interval.end);
    auto entry = entries_.upper_bound(interval.begin);
    for (uintptr_t next = interval.begin; next < interval.end; next = (entry++)->first) {
      const bool isLast = entry == entries_.end() || entry->second.begin >= interval.end;
      const uintptr_t gapEnd = isLast ? interval.end : entry->second.begin;
      if (next < gapEnd) entry = entries_.emplace_hint(entry, gapEnd, Entry{next, {}});
      change(Interval{next, entry->first}, entry->second.value);
      if (next == interval.begin) continue;
      if (const auto before = std::prev(entry); before->second.value == entry->second.value) {
        entry->second.begin = before->second.begin;
        entries_.erase(before);
      }
    }
  }

  template <typename Predicate>
  void eraseIf(Predicate predicate) {
    for (auto entry = entries_.begin(); entry != entries_.end();) {
      entry = predicate(entry->second.value) ? entries_.erase(entry) : std::next(entry);
    }
  }

 private:
  struct Entry {
    uintptr_t begin;
    Value value;
  };

  void splitAt(uintptr_t point) {
    const auto entry = entries_.upper_bound(point);
    if (entry == entries_.end() || entry->second.begin >= point) return;
    entries_.emplace_hint(entry, point, entry->second);
    entry->second.begin = point;
  }

  std::map<uintptr_t, Entry> entries_;  // by their ends
};

}  // namespace collectives
