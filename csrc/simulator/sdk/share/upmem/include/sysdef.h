// The types that name a tasklet.
#pragma once

typedef unsigned int sysname_t, thread_id_t;
