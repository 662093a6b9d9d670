// Raises for a fault from compiled code. jaxfix/_jax/guard.py writes the messages.
//
// They are lines. The first is the error, with {0} for the cause and {1}, {2} and so on for the
// fault's index along each axis. Line i is the cause for fault code i.
#pragma once

#include "core/base/arguments.h"
#include "xla/ffi/api/c_api.h"

namespace jaxfix {

// Throws if an array of codes in host memory has any but 0.
void raise_first_fault(const Array& faults, Name messages);

// Takes uint8 faults, or the uint32 code and index of the first, and then arrays that it returns
// as they are. Whatever reads those waits for the verdict.
XLA_FFI_Error* jaxfix_check(XLA_FFI_CallFrame* frame);

}  // namespace jaxfix
