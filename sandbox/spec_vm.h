/* From a spec to what the layers below need. The results borrow from the spec. */
#ifndef ESQ_SANDBOX_SPEC_VM_H
#define ESQ_SANDBOX_SPEC_VM_H

#include "sandbox/spec.h"
#include "vm/options.h"

struct store_options spec_store_options(const struct sandbox_spec *spec);
struct network_options spec_network_options(const struct sandbox_spec *spec);
bool spec_vm_options(const struct sandbox_spec *spec, struct vm_options *options, struct err *err);

/* Finds each fault that can be found without an image or a VM, and judges the grants. */
bool spec_check(const struct sandbox_spec *spec, struct err *err);

/* Each is NAME=VALUE or NAME. */
bool check_variables(const char *const *texts, struct err *err);

/* Fails for a gateway's sandbox. */
bool spec_check_host_files(const struct sandbox_spec *spec, struct err *err);

enum keep_ready spec_keep_ready(const struct sandbox_spec *spec);

#endif
