/* The files of guest/, which run in a template's VM. */
#ifndef ESQ_SERVE_GATEWAY_TEMPLATES_GUEST_FILES_H
#define ESQ_SERVE_GATEWAY_TEMPLATES_GUEST_FILES_H

extern const char guest_packages_sh[], guest_add_user_sh[], guest_provision_sh[], guest_base_sh[],
	guest_interpreter_sh[], guest_interpreter_py[], guest_kernel_py[];

#endif
