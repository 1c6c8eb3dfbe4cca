// One network on n rows. settings: n, its offset in the weights, its output size, its layers, their inputs.
const rl::index size = settings[2];
rl::Network network(settings + 4, settings[3], size, settings[1], n);
for (rl::index row = first; row < last; row += rl::CHUNK) {
  const rl::index rows = std::min<rl::index>(rl::CHUNK, last - row);
  const float* y = network.forward(weights, obs + row * network.sizes[0], rows);
  for (rl::index r = 0; r < rows; ++r) std::copy_n(y + r * rl::padded(size), size, heads + (row + r) * size);
}
