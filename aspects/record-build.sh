# Sourced by each compiler's wrapper. It keeps the command line in a record, from which
# `pimfast model` compiles the same files again to derive the host's calls.
#
# It sets $marks to options that leave the record's name in each object, and so in whatever is
# linked from it. A compiler that another one runs is not recorded.
marks=
if [ -z "${PIMFAST_IN_COMPILER-}" ]; then
  export PIMFAST_IN_COMPILER=1
  fields() { printf '%s\000' "$PWD" "${0##*/}" "${CPATH-}" "$@"; }
  record=$(fields "$@" | cksum)
  record=pimfast-build-${record% *}-${record#* }
  if { fields "$@" > "${0%/*}/../../builds/$record"; } 2>/dev/null; then
    marks="-frecord-gcc-switches -frandom-seed=$record"
  fi
fi
