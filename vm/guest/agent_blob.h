/* The static Linux program that is the guest's PID 1, for each CPU. */
#ifndef ESQ_VM_GUEST_AGENT_BLOB_H
#define ESQ_VM_GUEST_AGENT_BLOB_H

#include <stdint.h>

#include "image/arch.h"
#include "util/err.h"

struct agent_blob {
	uint64_t size; /* 0 if esq was built with no compiler for that CPU */
	unsigned char data[];
};

const struct agent_blob *agent_blob_for(const struct arch *arch);

/* If esq has no agent for that CPU, says how to build one that has. */
bool agent_blob_check(const struct arch *arch, struct err *err);

#endif
