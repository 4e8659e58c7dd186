#include "common/async/cork.h"

#include <utility>
#include <vector>

namespace tollbox {
namespace {

thread_local int depth = 0;
thread_local std::vector<std::function<void()>> deferred;

}  // namespace

Cork::Cork() { ++depth; }

Cork::~Cork() {
  if (--depth > 0) return;
  for (const std::function<void()>& flush : std::exchange(deferred, {})) flush();
}

void Cork::Defer(std::function<void()> flush) {
  if (depth == 0) {
    flush();
  } else {
    deferred.push_back(std::move(flush));
  }
}

}  // namespace tollbox
