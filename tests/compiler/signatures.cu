__global__ void plain(const float* x, int n, unsigned u, long long wide, float scale, bool on) {}

__global__ void __launch_bounds__(128) bounded() {}

struct Pair {
  int a;
  float b;
};
__global__ void by_struct(Pair pair) {}
