#include "core/process.h"

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <mutex>

#include "core/device.h"
#include "core/error.h"
#include "core/signals.h"

namespace standin {
namespace {

struct Fault {
  std::string effect;  // "fail", "hang" or "skip"
  long after = 0;      // calls still to let through
  long times = 0;      // calls still to fire on; negative for all
  int status = 0;

  bool fires() {
    if (after > 0) {
      --after;
      return false;
    }
    return times < 0 || (times > 0 && times-- > 0);
  }
};

struct Function {
  size_t calls = 0;
  Fault fault;
};

struct Process {
  std::mutex mutex;
  std::map<std::string, Function, std::less<>> functions;
  std::vector<std::string> misuses;
  size_t faultsFired = 0;

  void arm(const std::string& faults) {
    for (auto& entry : functions) entry.second.fault = {};
    for (const std::string& text : split(faults, ',')) {
      const std::vector<std::string> field = split(text, ':');
      functions[field.at(0)].fault = {field.at(1), std::stol(field.at(2)), std::stol(field.at(3)),
                                      std::stoi(field.at(4))};
    }
  }
};

void reportAtExit();

// Never destroyed: a thread may be inside a call while the process exits.
Process& process() {
  static Process* const instance = [] {
    auto* fresh = new Process;
    fresh->arm(setting("FAULTS"));
    std::atexit(reportAtExit);
    return fresh;
  }();
  return *instance;
}

void reportAtExit() {
  const std::string folder = setting("REPORTS");
  const std::string path = folder + "/" + std::to_string(getpid()) + ".json";
  if (std::FILE* file = folder.empty() ? nullptr : std::fopen(path.c_str(), "we")) {
    std::fputs(report().c_str(), file);
    std::fclose(file);
  }
  const std::lock_guard lock(process().mutex);
  if (process().misuses.empty()) return;
  std::fflush(nullptr);
  _exit(kMisuseExitCode);
}

Status record(const Library& library, const char* function, const Misuse& misuse) {
  const std::string line = std::string(function) + ": " + misuse.message;
  std::fprintf(stderr, "Stand-in misuse in %s\n", line.c_str());
  process().misuses.push_back(line);
  return {misuse.code != 0 ? misuse.code : library.misuseCode, misuse.message};
}

Status attempt(const Library& library, const char* function, const std::function<void()>& body) {
  auto& functions = process().functions;
  auto found = functions.find(function);
  if (found == functions.end()) found = functions.emplace(function, Function{}).first;
  ++found->second.calls;
  if (Fault& fault = found->second.fault; fault.fires()) {
    ++process().faultsFired;
    if (fault.effect == "skip") return {};
    if (fault.effect == "hang") {
      sleepUnlocked([] {
        for (;;) pause();
      });
    }
    return {fault.status != 0 ? fault.status : library.injectedCode, kInjected};
  }
  try {
    body();
    return {};
  } catch (const Status& status) {
    return status;
  } catch (const Misuse& misuse) {
    return record(library, function, misuse);
  } catch (const collectives::Error& error) {
    return record(library, function, {error.message});
  }
}

}  // namespace

int serve(const Library& library, const char* function, const std::function<void()>& body) {
  const std::lock_guard lock(process().mutex);
  const Status status = attempt(library, function, body);
  if (library.onError && status.code != 0) library.onError(status.code, status.message);
  return status.code;
}

void sleepUnlocked(const std::function<void()>& sleep) {
  process().mutex.unlock();
  sleep();
  process().mutex.lock();
}

Issued& issued() {
  static Issued counts;
  return counts;
}

uint64_t threadNumber() {
  static std::atomic<uint64_t> last{0};
  thread_local const uint64_t number = ++last;
  return number;
}

std::string setting(const char* name) {
  const char* value = std::getenv((std::string("STAND_IN_") + name).c_str());
  return value ? value : "";
}

bool hasQuirk(const char* quirk) {
  static const auto& quirks = *new auto(split(setting("QUIRKS"), ','));
  return std::find(quirks.begin(), quirks.end(), quirk) != quirks.end();
}

std::vector<std::string> split(const std::string& text, char separator) {
  std::vector<std::string> parts;
  for (size_t start = 0; start < text.size();) {
    const size_t end = std::min(text.find(separator, start), text.size());
    parts.push_back(text.substr(start, end - start));
    start = end + 1;
  }
  return parts;
}

void inject(const std::string& faults) {
  const std::lock_guard lock(process().mutex);
  process().arm(faults);
}

void resetWork() {
  const std::lock_guard lock(process().mutex);
  occupancy() = {};
}

std::string report() {
  const std::lock_guard lock(process().mutex);
  const auto append = [](std::string& list, const std::string& item) {
    list += (list.empty() ? "" : ",") + item;
  };
  const auto field = [](const std::string& name, size_t value) {
    return '"' + name + "\":" + std::to_string(value);
  };
  std::string calls;
  for (const auto& [name, function] : process().functions) {
    if (function.calls > 0) append(calls, field(name, function.calls));
  }
  std::string misuses;
  for (const std::string& line : process().misuses) append(misuses, '"' + line + '"');
  std::string cards;
  for (const Device* device : Device::used()) append(cards, std::to_string(device->index()));
  const ResourceUsage held = Device::resourceUsage();
  const auto [busy, first, last] = occupancy();
  constexpr std::chrono::microseconds kMicrosecond(1);
  return "{\"calls\":{" + calls + "},\"misuses\":[" + misuses + "],\"cards\":[" + cards + "]," +
         field("faultsFired", process().faultsFired) + "," + field("signalsTaken", signalsTaken()) +
         "," + field("peakCardBytes", held.peakCardBytes) + "," +
         field("peakHostBytes", held.peakHostBytes) + ",\"held\":{" +
         field("cardBlocks", held.cardBlocks) + "," + field("hostBlocks", held.hostBlocks) + "," +
         field("streams", held.streams) + "," + field("events", held.events) + "," +
         field("communicators", held.communicators) + "},\"issued\":{" +
         field("collectives", issued().collectives) + "," + field("sends", issued().sends) + "," +
         field("receives", issued().receives) + "},\"work\":{" +
         field("busyMicroseconds", busy / kMicrosecond) + "," +
         field("spanMicroseconds", (last - first) / kMicrosecond) + "}}";
}

}  // namespace standin
