// The kinds of back end. The top four bits of a rank's id hold one.
#pragma once

typedef enum _dpu_type_t { FUNCTIONAL_SIMULATOR = 0, HW = 3 } dpu_type_t;
