#include "model/ops/cpu/threads.h"

namespace sluice::cpu {

int thread_count() {
  static const int count = [] {
    int threads = 0;
#pragma omp parallel reduction(+ : threads)
    ++threads;
    return threads;
  }();
  return count;
}

}  // namespace sluice::cpu
