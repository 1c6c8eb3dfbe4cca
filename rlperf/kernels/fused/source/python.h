// The part of Python's stable ABI that the entry points use. It is declared here, since many installations lack the headers.
#include <string.h>

#include <memory>
#include <string>
#include <vector>

extern "C" {
struct PyObject;
struct Py_buffer {
  void* buf;
  PyObject* obj;
  long len, itemsize;
  int readonly, ndim;
  const char* format;
  const long *shape, *strides, *suboffsets;
  void* internal;
};
struct PyMethodDef {
  const char* name;
  PyObject* (*function)(PyObject* self, PyObject* const* arguments, long count);
  int flags;
  const char* doc;
};
enum { METH_FASTCALL = 0x80, PyBUF_RECORDS_RO = 0x1c };

extern PyObject PyBool_Type, PyDict_Type, PyFloat_Type, PyLong_Type, *PyExc_ValueError;
void Py_IncRef(PyObject*);
void Py_DecRef(PyObject*);
PyObject* PyBool_FromLong(long);
void PyBuffer_Release(Py_buffer*);
void* PyCapsule_GetPointer(PyObject*, const char*);
PyObject* PyCapsule_New(void*, const char*, void (*)(PyObject*));
PyObject* PyCFunction_NewEx(PyMethodDef*, PyObject* self, PyObject* module);
PyObject* PyDict_GetItem(PyObject*, PyObject*);
PyObject* PyDict_New();
int PyDict_SetItem(PyObject*, PyObject*, PyObject*);
long PyDict_Size(PyObject*);
void PyErr_Clear();
PyObject* PyErr_NoMemory();
void PyErr_SetString(PyObject*, const char*);
void PyEval_RestoreThread(void*);
void* PyEval_SaveThread();
double PyFloat_AsDouble(PyObject*);
long PyLong_AsLongAndOverflow(PyObject*, int*);
PyObject* PyMemoryView_FromBuffer(const Py_buffer*);
PyObject* PyObject_CallFunctionObjArgs(PyObject*, ...);
int PyObject_GetBuffer(PyObject*, Py_buffer*, int);
PyObject* PyTuple_GetItem(PyObject*, long);
PyObject* PyTuple_New(long);
int PyTuple_SetItem(PyObject*, long, PyObject*);
long PyTuple_Size(PyObject*);
}

namespace rl {

// Python has an exception set.
struct Raised {};

[[noreturn]] inline void raise_value_error(const std::string& message) {
  PyErr_SetString(PyExc_ValueError, message.c_str());
  throw Raised();
}

// An owned reference.
struct Release {
  void operator()(PyObject* object) const { Py_DecRef(object); }
};
typedef std::unique_ptr<PyObject, Release> Reference;

inline Reference owned(PyObject* result) { return result ? Reference(result) : throw Raised(); }
inline Reference kept(PyObject* borrowed) { return Py_IncRef(borrowed), Reference(borrowed); }

// Lets other threads run while it lives.
struct WithoutLock {
  void* const state = PyEval_SaveThread();
  ~WithoutLock() { PyEval_RestoreThread(state); }
};

// No C++ exception may reach Python.
template <class Work>
PyObject* guarded(Work work) {
  try {
    return work().release();
  } catch (const Raised&) {
    return nullptr;
  } catch (const std::exception&) {  // only allocations throw
    return PyErr_NoMemory();
  }
}

// A Python object that owns a C++ one.
template <class Owner>
Reference capsule(std::unique_ptr<Owner> owner) {
  Reference made = owned(PyCapsule_New(owner.get(), nullptr, [](PyObject* self) { delete (Owner*)PyCapsule_GetPointer(self, nullptr); }));
  owner.release();
  return made;
}

// A Python function that calls METHOD on what a capsule owns.
template <class Owner, Reference (Owner::*METHOD)(PyObject* const*, long)>
Reference function(const Reference& owner) {
  const auto entry = [](PyObject* self, PyObject* const* arguments, long count) {
    return guarded([=] { return (((Owner*)PyCapsule_GetPointer(self, nullptr))->*METHOD)(arguments, count); });
  };
  static PyMethodDef definition = {"rlperf_kernel", entry, METH_FASTCALL, nullptr};
  return owned(PyCFunction_NewEx(&definition, owner.get(), nullptr));
}

}  // namespace rl
