// A multilayer perceptron on the CPU. Host only: on the GPU, MLX's own operations do this work.
//
// CHUNK rows go through at a time, so that they stay in cache. Activations are [features, ROW]: a vector's lanes
// are rows, so a head of one or two outputs wastes nothing, and the losses vectorise.
#include <memory>
#include <vector>

namespace rl {

enum { CHUNK = 64, WORK_PER_THREAD = 1 << 21 };  // fewer multiply-adds do not repay waking a thread

// Rows that lie an even number of cache lines apart would share a few of the cache's sets, and push each other out.
constexpr index spread(index width) { return width | PAD; }
enum { ROW = spread(CHUNK) };  // from one feature's activations to the next one's

inline index padded(index size) { return ceil_div(size, PAD) * PAD; }

// Zeros, on a cache line's edge.
class Floats {
  std::vector<float> values;

 public:
  explicit Floats(index size) : values(size + 2 * PAD) {}
  float* data() { return values.data() + -((unsigned long)values.data() / 4) % PAD; }
};

inline index input_stride(Layer layer) { return layer.flipped ? 1 : layer.width; }
inline index output_stride(Layer layer) { return layer.flipped ? layer.width : 1; }

// A network's layers. networks.py defines Layer and Activation.
struct Layers {
  const Layer* at;
  index depth;
  Activation activation;

  Layers(const unsigned* layers, index depth, index activation)
      : at((const Layer*)layers), depth(depth), activation(Activation(activation)) {}

  index multiply_adds() const {
    index sum = 0;
    for (index l = 0; l < depth; ++l) sum += index(at[l].inputs) * at[l].outputs;
    return sum;
  }
};

// One thread's pass through a network.
class Network {
  const Layer* layers;
  index depth, widest = 0;
  Activation activation;
  std::vector<index> starts;  // in `scratch`: the input, each layer's output, then a transposed one
  Floats scratch;

  index lay_out(bool backward) {
    starts = {0, larger(layers[0].inputs, layers[0].flipped ? layers[0].width : 0) * ROW};
    for (index l = 0; l < depth; ++l) {
      starts.push_back(starts.back() + padded(layers[l].outputs) * ROW);
      widest = larger(widest, layers[l].width);
    }
    return starts.back() + backward * spread(widest) * CHUNK;
  }
  float* at(index part) { return scratch.data() + starts[part]; }

 public:
  Network(Layers own, bool backward) : layers(own.at), depth(own.depth), activation(own.activation), scratch(lay_out(backward)) {}

  index inputs() const { return layers[0].inputs; }
  index outputs() const { return layers[depth - 1].outputs; }

  // The head, [outputs, ROW], for `rows` rows of `obs`: those in `order`, or else the first.
  float* forward(const float* weights, const float* obs, const unsigned* order, index rows) {
    float* x = at(0);
    const index size = inputs();
    for (index r = 0; r < rows; ++r) {
      const float* row = obs + (order ? order[r] : r) * size;
      for (index i = 0; i < size; ++i) x[i * ROW + r] = row[i];
    }
    for (index l = 0; l < depth; ++l) {
      const Layer layer = layers[l];
      const Product product{{at(l + 1), ROW}, false, weights + layer.bias, weights + layer.matrix, output_stride(layer),
                            input_stride(layer), {at(l), ROW}, layer.outputs, layer.inputs, rows};
      if (l == depth - 1) product.run();
      else if (activation == TANH) product.run([](Vector sum, const float*) { return tanh(sum); });
      else product.run([](Vector sum, const float*) { return at_least(sum, Vector{}); });
    }
    return at(depth);
  }

  // Sets or adds to `gradient`. The caller has overwritten the head with the loss's gradient there.
  void backward(const float* weights, float* gradient, bool accumulate, index rows) {
    const float one = 1.0f;
    for (index l = depth - 1; l >= 0; --l) {
      const Layer layer = layers[l];
      float *x = at(l), *delta = at(l + 1), *bias = gradient + layer.bias;
      const Rows<const float> transposed = {at(depth + 1), spread(layer.width)};
      transpose(at(depth + 1), transposed.stride, layer.flipped ? x : delta, ROW, layer.width, rows);
      Product{{gradient + layer.matrix, layer.width}, accumulate, nullptr, layer.flipped ? delta : x, ROW, 1, transposed,
              layer.flipped ? layer.outputs : layer.inputs, rows, layer.width}.run();
      if (!layer.flipped) Product{{bias, 0}, accumulate, nullptr, &one, 0, 0, transposed, 1, rows, layer.width}.run();
      for (index o = 0; layer.flipped && o < layer.outputs; ++o)
        bias[o] = (accumulate ? bias[o] : 0.0f) + row_sum(delta + o * ROW, rows);
      if (l == 0) break;
      // The gradient at the layer's input takes that input's place.
      const Product back{{x, ROW}, false, nullptr, weights + layer.matrix, input_stride(layer), output_stride(layer),
                         {delta, ROW}, layer.inputs, layer.outputs, rows};
      if (activation == TANH) back.run([](Vector sum, const float* y) { return sum * (1.0f - load(y) * load(y)); });
      else back.run([](Vector sum, const float* y) { return only(load(y) > 0.0f, sum); });
    }
  }

  static float row_sum(const float* values, index rows) {
    Vector sums = {};
    index r = 0;
    for (; r + LANES <= rows; r += LANES) sums += load(values + r);
    float sum = total(sums);
    for (; r < rows; ++r) sum += values[r];
    return sum;
  }
};

// One for each of a team's threads, made by that thread when it first needs it.
class Networks {
  Layers layers;
  bool backward;
  std::unique_ptr<Network> made[MAX_THREADS];

 public:
  Networks(Layers layers, bool backward) : layers(layers), backward(backward) {}
  Network& operator[](index thread) {
    if (!made[thread]) made[thread].reset(new Network(layers, backward));
    return *made[thread];
  }
};

#define RL_HALF_LOG_TWO_PI 0.918938533f

// Turns the logits of one vector of rows into log-probabilities.
RL_INLINE void log_softmax(float* head, index choices) {
  Vector top = load(head), sum = {};
  for (index k = 1; k < choices; ++k) top = at_least(top, load(head + k * ROW));
  for (index k = 0; k < choices; ++k) sum += exp(load(head + k * ROW) - top);
  const Vector log_sum = log(sum);
  for (index k = 0; k < choices; ++k) store(head + k * ROW, load(head + k * ROW) - top - log_sum);
}

}  // namespace rl
