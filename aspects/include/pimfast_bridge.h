// Hands each SDK call of an application, with its file and line, to bridge.cpp. AspectC++ weaves
// that one file, so the application can be in any dialect of C or C++. Include it after dpu.h.
#pragma once

#ifdef __cplusplus
extern "C" {
#endif

#define PIMFAST_UNWRAP(...) __VA_ARGS__
#define PIMFAST_CALL(name, parameters, arguments) \
  dpu_error_t pimfast_##name(const char* file, int line, PIMFAST_UNWRAP parameters);
#include "pimfast_calls.h"
#undef PIMFAST_CALL

#ifdef __cplusplus
}
#endif

// GCC would merge equal calls in two branches, and one would get the other's caller. Before
// version 12, this pragma also undoes options of the command line.
#if __GNUC__ >= 12 && defined(__OPTIMIZE__) && !defined(__clang__) && !defined(__acweaving)
#pragma GCC optimize("no-crossjumping", "no-tree-tail-merge")
#endif

// Unlike __LINE__, the built-in agrees with debug information when a call spans several lines.
#define PIMFAST_HERE __FILE__, __builtin_LINE()

// PIMFAST_NO_BRIDGE is for a C++ program that has functions of its own with these names. While
// AspectC++ weaves an application's own aspects, they must see the SDK's names too.
#if !defined(PIMFAST_NO_BRIDGE) && !defined(__acweaving)
#define dpu_alloc(...) pimfast_dpu_alloc(PIMFAST_HERE, __VA_ARGS__)
#define dpu_alloc_ranks(...) pimfast_dpu_alloc_ranks(PIMFAST_HERE, __VA_ARGS__)
#define dpu_free(...) pimfast_dpu_free(PIMFAST_HERE, __VA_ARGS__)
#define dpu_load(...) pimfast_dpu_load(PIMFAST_HERE, __VA_ARGS__)
#define dpu_load_from_memory(...) pimfast_dpu_load_from_memory(PIMFAST_HERE, __VA_ARGS__)
#define dpu_load_from_incbin(...) pimfast_dpu_load_from_incbin(PIMFAST_HERE, __VA_ARGS__)
#define dpu_launch(...) pimfast_dpu_launch(PIMFAST_HERE, __VA_ARGS__)
#define dpu_sync(...) pimfast_dpu_sync(PIMFAST_HERE, __VA_ARGS__)
#define dpu_status(...) pimfast_dpu_status(PIMFAST_HERE, __VA_ARGS__)
#define dpu_callback(...) pimfast_dpu_callback(PIMFAST_HERE, __VA_ARGS__)
#define dpu_prepare_xfer(...) pimfast_dpu_prepare_xfer(PIMFAST_HERE, __VA_ARGS__)
#define dpu_copy_to(...) pimfast_dpu_copy_to(PIMFAST_HERE, __VA_ARGS__)
#define dpu_copy_to_symbol(...) pimfast_dpu_copy_to_symbol(PIMFAST_HERE, __VA_ARGS__)
#define dpu_copy_from(...) pimfast_dpu_copy_from(PIMFAST_HERE, __VA_ARGS__)
#define dpu_copy_from_symbol(...) pimfast_dpu_copy_from_symbol(PIMFAST_HERE, __VA_ARGS__)
#define dpu_broadcast_to(...) pimfast_dpu_broadcast_to(PIMFAST_HERE, __VA_ARGS__)
#define dpu_broadcast_to_symbol(...) pimfast_dpu_broadcast_to_symbol(PIMFAST_HERE, __VA_ARGS__)
#define dpu_push_xfer(...) pimfast_dpu_push_xfer(PIMFAST_HERE, __VA_ARGS__)
#define dpu_push_xfer_symbol(...) pimfast_dpu_push_xfer_symbol(PIMFAST_HERE, __VA_ARGS__)
#define dpu_push_sg_xfer(...) pimfast_dpu_push_sg_xfer(PIMFAST_HERE, __VA_ARGS__)
#define dpu_push_sg_xfer_symbol(...) pimfast_dpu_push_sg_xfer_symbol(PIMFAST_HERE, __VA_ARGS__)
#define dpu_copy_to_mram(...) pimfast_dpu_copy_to_mram(PIMFAST_HERE, __VA_ARGS__)
#define dpu_copy_from_mram(...) pimfast_dpu_copy_from_mram(PIMFAST_HERE, __VA_ARGS__)
#endif
