/* The files of serve/web/static as strings: a name and a text for each, then an empty name. */
#include "util/embed.inc"

	.globl SYMBOL(web_files)
SYMBOL(web_files):
	.irp file, WEB_FILES
	.asciz "\file"
	.incbin "serve/web/static/\file"
	.byte 0
	.endr
	.byte 0
