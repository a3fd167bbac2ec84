#include "cmd/options/target.h"

#include "cmd/options/vm.h"

bool choose_sandbox(const struct args *args, struct client **client, struct err *err)
{
	const char *name = args_operand(args, 0);
	const struct opt *vm_option = vm_option_given(args);

	if (!vm_option && !args_flag(args, "fresh"))
		return client_find(name, client, err);
	return !name || refuse_vm_option(vm_option ? vm_option->name : "fresh", name, err);
}
