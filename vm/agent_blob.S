/* The guest's agent, as data: see vm/agent_blob.h. */
#include "util/embed.inc"

	.globl SYMBOL(agent_blob)
	.globl SYMBOL(agent_blob_size)
	.balign 8
SYMBOL(agent_blob_size):
	.quad 2f - 1f
SYMBOL(agent_blob):
1:	.incbin AGENT_PATH
2:
