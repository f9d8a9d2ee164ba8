#pragma once

#include <numeric>
#include <vector>

#include "generation/scheduler/request.h"

namespace sluice {

// Its prompt is 1, 2, 3 and so on, and it has no end token.
inline Request request_for(int id, int prompt_length, int samples, int max_new_tokens) {
  std::vector<Token> prompt(prompt_length);
  std::iota(prompt.begin(), prompt.end(), 1);
  Request request;
  request.id = {id};
  request.prompt_id = {0, id};
  request.samples = samples;
  request.max_new_tokens = max_new_tokens;
  request.prompt = Array<Token>(std::move(prompt));
  return request;
}

}  // namespace sluice
