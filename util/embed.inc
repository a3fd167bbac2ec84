/* Opens a .S file that embeds data. SYMBOL gives a C name as the linker spells it. */
#ifdef __APPLE__
#define SYMBOL(name) _##name
	.const_data
#else
#define SYMBOL(name) name
	.section .note.GNU-stack, "", %progbits
	.section .rodata
#endif
