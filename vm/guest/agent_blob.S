/* The guest's agents, as data: see vm/guest/agent_blob.h. */
#include "util/embed.inc"

	.globl SYMBOL(own_agent_blob)
	.balign 8
SYMBOL(own_agent_blob):
	.quad 2f - 1f
1:	.incbin AGENT_PATH
2:

	.globl SYMBOL(other_agent_blob)
	.balign 8
SYMBOL(other_agent_blob):
	.quad 4f - 3f
3:
#ifdef OTHER_AGENT_PATH
	.incbin OTHER_AGENT_PATH
#endif
4:
