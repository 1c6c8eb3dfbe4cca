// How a kernel describes its arguments to calls.h. generating.py writes both this description and the kernel's struct of them.
namespace rl {

enum Role { WHOLE, REAL, INPUT, OUTPUT };
enum { MOST_AXES = 3, MOST_PARAMETERS = 48 };

// As NumPy names one: 'b', 'i', 'u', 'f' or 'c', and a size in bytes.
struct Dtype {
  char kind;
  int size;
  bool operator==(Dtype other) const { return kind == other.kind && size == other.size; }
};

// A fixed length; or, if `parameter` is not negative, that whole number.
struct Axis {
  long length;
  int parameter;
};

struct Parameter {
  const char* expected;  // the message for an argument that does not fit
  Role role;
  Dtype dtype;
  int rank;
  bool flattens;  // the last axis stands for any number of them
  Axis axes[MOST_AXES];
};

struct Signature {
  int (*run)(const void* arguments);
  const char* refusal;  // the message if `run` returns 1
  const Parameter* parameters;
};

}  // namespace rl
