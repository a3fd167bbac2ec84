/* The guest's agent, as data: see vm/agent_blob.h. */
#ifdef __APPLE__
#define SYMBOL(name) _##name
	.const_data
#else
#define SYMBOL(name) name
	.section .note.GNU-stack, "", %progbits
	.section .rodata
#endif

	.globl SYMBOL(agent_blob)
	.globl SYMBOL(agent_blob_size)
	.balign 8
SYMBOL(agent_blob_size):
	.quad 2f - 1f
SYMBOL(agent_blob):
1:	.incbin AGENT_PATH
2:
