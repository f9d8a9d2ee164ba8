#include "model/cpu/pointwise.h"

#include <ATen/ops/empty.h>
#include <ATen/ops/zeros.h>

#include <cmath>

#include "model/cpu/rows.h"
#include "model/cpu/vectors.h"
#include "runtime/number.h"

namespace sluice::cpu {
namespace {

template <class Value>
float inverse_rms(const Value* x, std::int64_t width, double epsilon) {
  float squares = 0;
#pragma omp simd reduction(+ : squares)
  for (std::int64_t i = 0; i < width; ++i) squares += float{x[i]} * float{x[i]};
  return 1 / std::sqrt((squares / static_cast<float>(width)) + static_cast<float>(epsilon));
}

float sigmoid(float x) { return 1 / (1 + exponential(-x)); }

template <class Value>
void norm_row(const Value* x, const Value* w, std::int64_t width, double epsilon, Value* y) {
  const float scale = inverse_rms(x, width, epsilon);
#pragma omp simd
  for (std::int64_t i = 0; i < width; ++i) y[i] = float{x[i]} * scale * float{w[i]};
}

// Adds to `dw`.
template <class Value>
void norm_row_backward(const Value* x, const Value* w, std::int64_t width, double epsilon,
                       const Value* dy, Value* dx, float* dw) {
  const float scale = inverse_rms(x, width, epsilon);
  float along = 0;
#pragma omp simd reduction(+ : along)
  for (std::int64_t i = 0; i < width; ++i) along += float{dy[i]} * float{w[i]} * float{x[i]};
  along *= scale * scale / static_cast<float>(width);
#pragma omp simd
  for (std::int64_t i = 0; i < width; ++i) {
    dw[i] += float{dy[i]} * float{x[i]} * scale;
    dx[i] = scale * ((float{dy[i]} * float{w[i]}) - (float{x[i]} * along));
  }
}

template <class Value>
void rotate_head(const Value* x, const float* cos, const float* sin, float sign, std::int64_t half,
                 Value* y) {
#pragma omp simd
  for (std::int64_t i = 0; i < half; ++i) {
    y[i] = (float{x[i]} * cos[i]) - (float{x[half + i]} * sign * sin[i]);
    y[half + i] = (float{x[half + i]} * cos[i]) + (float{x[i]} * sign * sin[i]);
  }
}

template <class Value>
void swiglu_row(const Value* x, std::int64_t width, Value* y) {
#pragma omp simd
  for (std::int64_t i = 0; i < width; ++i) y[i] = float{x[i]} * sigmoid(x[i]) * float{x[width + i]};
}

template <class Value>
void swiglu_row_backward(const Value* x, std::int64_t width, const Value* dy, Value* dx) {
#pragma omp simd
  for (std::int64_t i = 0; i < width; ++i) {
    const float gate = x[i];
    const float open = sigmoid(gate);
    dx[i] = float{dy[i]} * float{x[width + i]} * open * (1 + (gate * (1 - open)));
    dx[width + i] = float{dy[i]} * gate * open;
  }
}

at::Tensor as_rows(const at::Tensor& tensor) {
  return tensor.contiguous().view({-1, tensor.size(-1)});
}

}  // namespace

at::Tensor rms_norm(const at::Tensor& input, const at::Tensor& weight, double epsilon) {
  const at::Tensor rows = as_rows(input);
  const at::Tensor output = at::empty(rows.sizes(), rows.options());
  const std::int64_t width = rows.size(1);
  with_value_type(input, [&]<class Value>(Value) {
    const auto* w = weight.const_data_ptr<Value>();
    const Rows<Value> x(rows);
    const Rows<Value> y(output);
    for_each_row(rows.size(0), width,
                 [&](std::int64_t row) { norm_row(x[row], w, width, epsilon, y[row]); });
  });
  return output.view(input.sizes());
}

std::pair<at::Tensor, at::Tensor> rms_norm_backward(const at::Tensor& input,
                                                    const at::Tensor& weight, double epsilon,
                                                    const at::Tensor& gradient) {
  constexpr std::int64_t kBlock = 32;  // Each block of rows has its own sum for the weight.
  const at::Tensor rows = as_rows(input);
  const at::Tensor slopes = as_rows(gradient);
  const std::int64_t count = rows.size(0);
  const std::int64_t width = rows.size(1);
  const at::Tensor input_gradient = at::empty(rows.sizes(), rows.options());
  const at::Tensor sums = at::zeros({divide_rounding_up(count, kBlock), width}, at::kFloat);
  const Rows<float> dw(sums);
  with_value_type(input, [&]<class Value>(Value) {
    const auto* w = weight.const_data_ptr<Value>();
    const Rows<Value> x(rows);
    const Rows<Value> dy(slopes);
    const Rows<Value> dx(input_gradient);
    for_each_row(sums.size(0), kBlock * width, [&](std::int64_t block) {
      for (std::int64_t row = block * kBlock; row < count && row < (block + 1) * kBlock; ++row) {
        norm_row_backward(x[row], w, width, epsilon, dy[row], dx[row], dw[block]);
      }
    });
  });
  return {input_gradient.view(input.sizes()), sums.sum(0).to(weight.dtype())};
}

at::Tensor rotate(const at::Tensor& heads, const at::Tensor& cos, const at::Tensor& sin,
                  float sign) {
  at::Tensor output = at::empty(heads.sizes(), heads.options());
  const std::int64_t size = heads.size(2);
  const std::int64_t width = heads.size(1) * size;
  const Rows<float> cosines(cos);
  const Rows<float> sines(sin);
  with_value_type(heads, [&]<class Value>(Value) {
    const Rows<Value> x(heads);
    const Rows<Value> y(output);
    for_each_row(heads.size(0), width, [&](std::int64_t row) {
      for (std::int64_t start = 0; start < width; start += size) {
        rotate_head(x[row] + start, cosines[row], sines[row], sign, size / 2, y[row] + start);
      }
    });
  });
  return output;
}

at::Tensor swiglu(const at::Tensor& gate_up) {
  const std::int64_t width = gate_up.size(1) / 2;
  at::Tensor output = at::empty({gate_up.size(0), width}, gate_up.options());
  with_value_type(gate_up, [&]<class Value>(Value) {
    const Rows<Value> x(gate_up);
    const Rows<Value> y(output);
    for_each_row(output.size(0), width,
                 [&](std::int64_t row) { swiglu_row(x[row], width, y[row]); });
  });
  return output;
}

at::Tensor swiglu_backward(const at::Tensor& gate_up, const at::Tensor& gradient) {
  const std::int64_t width = gate_up.size(1) / 2;
  at::Tensor output = at::empty(gate_up.sizes(), gate_up.options());
  with_value_type(gate_up, [&]<class Value>(Value) {
    const Rows<Value> x(gate_up);
    const Rows<Value> dy(gradient);
    const Rows<Value> dx(output);
    for_each_row(output.size(0), width,
                 [&](std::int64_t row) { swiglu_row_backward(x[row], width, dy[row], dx[row]); });
  });
  return output;
}

}  // namespace sluice::cpu
