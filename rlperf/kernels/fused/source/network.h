// A tanh network on the CPU. Host only: on the GPU, MLX's own operations do this work.
// A layer is an [inputs + 1, padded(outputs)] matrix whose last row is the bias; the padding stays zero.
#include <algorithm>
#include <cmath>
#include <vector>

namespace rl {

#if defined(__AVX512F__)
enum { LANES = 16, WIDE = 4 };
#elif defined(__AVX__)
enum { LANES = 8, WIDE = 2 };
#else
enum { LANES = 4, WIDE = 4 };
#endif
enum { PAD = 16, CHUNK = 64 };  // CHUNK rows go through at a time, so that they stay in cache
typedef float Vector __attribute__((vector_size(4 * LANES), aligned(4), may_alias));

inline index padded(index size) { return (size + PAD - 1) / PAD * PAD; }

class Floats {
  struct alignas(64) Line { float values[PAD]; };
  std::vector<Line> lines;

 public:
  explicit Floats(index size) : lines(padded(size) / PAD) {}
  float* data() { return reinterpret_cast<float*>(lines.data()); }
};

struct Strided {
  const float* data;
  index row, step;
};

// c = start + a b, where b and c have rows of `width` and a has `depth` columns.
struct Product {
  float* c;
  Strided start, a;
  const float* b;
  index rows, depth, width;

  template <int ROWS, int VECTORS>
  RL_INLINE void tile(index row, index column) const {
    Vector sums[ROWS][VECTORS];
    for (int r = 0; r < ROWS; ++r)
      for (int v = 0; v < VECTORS; ++v)
        sums[r][v] = start.data ? ((const Vector*)(start.data + (row + r) * start.row + column))[v] : Vector{};
    for (index k = 0; k < depth; ++k)
      for (int r = 0; r < ROWS; ++r)
        for (int v = 0; v < VECTORS; ++v)
          sums[r][v] += a.data[(row + r) * a.row + k * a.step] * ((const Vector*)(b + k * width + column))[v];
    for (int r = 0; r < ROWS; ++r)
      for (int v = 0; v < VECTORS; ++v) ((Vector*)(c + (row + r) * width + column))[v] = sums[r][v];
  }

  template <int ROWS, int VECTORS>
  index columns(index column) const {
    for (; column + VECTORS * LANES <= width; column += VECTORS * LANES) {
      index row = 0;
      for (; row + ROWS <= rows; row += ROWS) tile<ROWS, VECTORS>(row, column);
      for (; row < rows; ++row) tile<1, VECTORS>(row, column);
    }
    return column;
  }

  void run() const { columns<8, 1>(columns<4, WIDE>(0)); }
};

// The launcher defines the fraction, from the coefficients in activations.py.
RL_INLINE float rational_tanh(float x) {
  x = clipped(x, -RL_SATURATION, RL_SATURATION);
  const float q = x * x;
  return x * (RL_ABOVE) / (RL_BELOW);
}

struct Network {
  std::vector<index> sizes, offsets;  // offsets into the flat weights: each layer's, then the end
  std::vector<Floats> outputs;        // of each layer, for one chunk
  int depth;

  // `widths` holds the input and hidden sizes.
  Network(const unsigned* widths, int layers, index last_size, index offset, index rows)
      : sizes(widths, widths + layers), offsets{offset}, depth(layers) {
    sizes.push_back(last_size);
    for (int l = 0; l < depth; ++l) {
      offsets.push_back(offsets[l] + (sizes[l] + 1) * width(l));
      outputs.emplace_back(std::min<index>(rows, CHUNK) * width(l));
    }
  }

  index width(int layer) const { return padded(sizes[layer + 1]); }
  Strided input(int layer, const float* x) {
    return layer ? Strided{outputs[layer - 1].data(), width(layer - 1), 1} : Strided{x, sizes[0], 1};
  }

  float* forward(const float* weights, const float* x, index rows) {
    for (int l = 0; l < depth; ++l) {
      const float* matrix = weights + offsets[l];
      float* y = outputs[l].data();
      Product{y, {matrix + sizes[l] * width(l), 0, 1}, input(l, x), matrix, rows, sizes[l], width(l)}.run();
      const index activated = l < depth - 1 ? rows * width(l) : 0;
      for (index i = 0; i < activated; ++i) y[i] = rational_tanh(y[i]);
    }
    return outputs.back().data();
  }
};

class Backpropagation {
  Network& net;
  std::vector<Floats> transposed;
  Floats product;

 public:
  explicit Backpropagation(Network& network)
      : net(network), product(CHUNK * padded(*std::max_element(net.sizes.begin() + 1, net.sizes.end()))) {
    for (int l = 1; l < net.depth; ++l) transposed.emplace_back(net.sizes[l + 1] * net.width(l - 1));
  }

  // Once after each change of the weights.
  void load(const float* weights) {
    for (int l = 1; l < net.depth; ++l) {
      const index from = net.width(l), to = net.width(l - 1), inputs = net.sizes[l];
      const float* matrix = weights + net.offsets[l];
      float* flipped = transposed[l - 1].data();
      for (index j = 0; j < net.sizes[l + 1]; ++j)
        for (index i = 0; i < inputs; ++i) flipped[j * to + i] = matrix[i * from + j];
    }
  }

  // Adds to `gradient`. The caller has overwritten the last layer's output with the loss's slope there.
  void run(float* gradient, const float* x, index rows) {
    const float one = 1.0f;
    for (int l = net.depth - 1; l >= 0; --l) {
      const index width = net.width(l);
      const Strided in = net.input(l, x);
      const float* slope = net.outputs[l].data();
      float *matrix = gradient + net.offsets[l], *bias = matrix + net.sizes[l] * width;
      Product{matrix, {matrix, width, 1}, {in.data, 1, in.row}, slope, net.sizes[l], rows, width}.run();
      Product{bias, {bias, 0, 1}, {&one, 0, 0}, slope, 1, rows, width}.run();
      if (l == 0) break;
      float *back = product.data(), *y = net.outputs[l - 1].data();
      Product{back, {}, {slope, width, 1}, transposed[l - 1].data(), rows, net.sizes[l + 1], in.row}.run();
      for (index i = 0; i < rows * in.row; ++i) y[i] = back[i] * (1.0f - y[i] * y[i]);
    }
  }
};

}  // namespace rl
