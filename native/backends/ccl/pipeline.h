#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <vector>

#include "backends/ccl/fallbacks.h"
#include "backends/ccl/staging.h"
#include "core/call.h"
#include "core/footprint.h"

namespace collectives {

// A call, or the part of a list that the library can do as one, and the way to run it.
struct Work {
  // How its arrays reach the library.
  enum class Access : uint8_t {
    Direct,   // where they lie, in as few requests as the library's counts allow
    Chunked,  // where they lie, in the requests that staging would make on another rank
    Staged,   // through the staging buffers
    // For the self-check: a staged reduce in one buffer, all of which every rank then downloads.
    StagedInPlace,
  };

  std::shared_ptr<const Call> call;  // A list holds one dtype, and is staged.
  Access access = Access::Staged;
  Method method = Method::Native;
  // An average of host arrays, which the library sums. The result is divided where it lies.
  bool dividesAfter = false;
  // Whether it is a later part of the same call as the work before it.
  bool continuesCall = false;
};

// Keeps the library's stream supplied with work, and learns by events how far it has got. Work
// starts and finishes in order.
//
// Work is cut into chunks, and consecutive chunks are gathered into batches, each with one event
// and at most one staging slot. A batch is uploaded, run and downloaded, and different batches are
// in these stages at once. So a long call overlaps its copies with its collectives, and many short
// calls share their copies.
class Pipeline {
 public:
  // With `separatesCalls`, a batch holds the work of one call. It is for calls that peers may not
  // have made yet, which must not keep earlier ones from finishing.
  Pipeline(Fallbacks& fallbacks, Staging& staging, bool separatesCalls)
      : fallbacks_(fallbacks), staging_(staging), separatesCalls_(separatesCalls) {}

  // Every rank must add the same work, but for where its arrays lie. Staging must have room.
  void add(Work work);
  uint64_t added() const { return finished_ + items_.size(); }
  uint64_t finished() const { return finished_; }
  bool isIdle() const { return items_.empty(); }

  // Takes one step that needs no news from the library, or returns false if there is none.
  bool advance(Waiter& waiter);
  // Asks the library for news, and returns whether there is any. It blocks only if the library
  // does.
  bool poll();
  // Waits until `poll` has news, or `other` holds.
  void await(FunctionRef<bool()> other, Waiter& waiter);

  // These run the work that has been added: until the library has its first batch, or to the end.
  void launch(Waiter& waiter);
  void drain(Waiter& waiter);
  // Drops the work that `launch` could not give to the library.
  void clear();

 private:
  struct Item {
    Work work;
    Footprint footprint;
    bool inStreamOrder;  // it touches its arrays only on the library's stream
    size_t started = 0;  // bytes of each block
  };

  struct Chunk {
    const Item* item;
    Range range;
    Step step;
    size_t offset;  // in the slot's buffers
  };

  struct Batch {
    enum class Stage { Uploading, Uploaded, Running, Run, Downloading, Downloaded };

    Stage stage = Stage::Uploading;
    const Staging::Slot* slot = nullptr;
    std::vector<Chunk> chunks;
    size_t bytes = 0;
    size_t slotBytes = 0;
    size_t itemsEnded = 0;
  };

  bool startBatch();
  bool mayStart(size_t index) const;
  bool addChunk(Batch& batch, Item& item);
  bool usesSlot(const Work& work) const;
  Step stepOf(const Work& work, Range range, const Staging::Slot* slot, size_t offset) const;
  void upload(const Batch& batch);
  void download(const Batch& batch);
  void divide(const Chunk& chunk, Waiter& waiter) const;
  void finishBatch(Waiter& waiter);

  Fallbacks& fallbacks_;
  Staging& staging_;
  const bool separatesCalls_;

  std::deque<Item> items_;  // the unfinished ones
  size_t started_ = 0;      // how many of them are wholly in batches
  size_t unordered_ = 0;    // how many of those are not in stream order
  uint64_t finished_ = 0;
  std::deque<Batch> batches_;
  size_t bytesInFlight_ = 0;
  size_t slotsTaken_ = 0;  // Slots are used in turn, so these only ever grow.
  size_t slotsFreed_ = 0;
};

}  // namespace collectives
