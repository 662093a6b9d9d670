#pragma once

#include "core/base/op.h"
#include "core/table/calls.h"

namespace jaxfix {

JAXFIX_DECLARE_OP(table_build, TableResult);

// The draws of multinomial with replacement.
JAXFIX_DECLARE_OP(table_sample, TableSampleCall);

JAXFIX_DECLARE_OP(table_copy, TableCopyCall);

// The workspace is a SetLayout.
JAXFIX_DECLARE_OP(table_set, TableSetCall);

JAXFIX_DECLARE_OP(table_probability, TableProbabilityCall);

}  // namespace jaxfix
