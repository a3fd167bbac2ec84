/* Each file of guest/ as a string. */
#include "util/embed.inc"

	.globl SYMBOL(guest_packages_sh)
SYMBOL(guest_packages_sh):
	.incbin "serve/gateway/templates/guest/packages.sh"
	.byte 0

	.globl SYMBOL(guest_add_user_sh)
SYMBOL(guest_add_user_sh):
	.incbin "serve/gateway/templates/guest/add_user.sh"
	.byte 0

	.globl SYMBOL(guest_provision_sh)
SYMBOL(guest_provision_sh):
	.incbin "serve/gateway/templates/guest/provision.sh"
	.byte 0

	.globl SYMBOL(guest_base_sh)
SYMBOL(guest_base_sh):
	.incbin "serve/gateway/templates/guest/base.sh"
	.byte 0

	.globl SYMBOL(guest_interpreter_sh)
SYMBOL(guest_interpreter_sh):
	.incbin "serve/gateway/templates/guest/interpreter.sh"
	.byte 0

	.globl SYMBOL(guest_interpreter_py)
SYMBOL(guest_interpreter_py):
	.incbin "serve/gateway/templates/guest/interpreter.py"
	.byte 0

	.globl SYMBOL(guest_kernel_py)
SYMBOL(guest_kernel_py):
	.incbin "serve/gateway/templates/guest/kernel.py"
	.byte 0
