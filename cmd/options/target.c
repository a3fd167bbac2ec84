#include "cmd/options/target.h"

#include <string.h>

#include "cmd/options/vm.h"
#include "image/base.h"
#include "sandbox/named.h"
#include "util/text.h"

bool looks_like_image(const char *word)
{
	return strpbrk(word, ":/@") || base_is_builtin(word) || streq(word, DEBIAN_IMAGE);
}

bool choose_sandbox(const struct args *args, struct client **client, struct err *err)
{
	const char *name = args_operand(args, 0);
	const struct opt *vm_option = vm_option_given(args);
	const char *asks_for_new = vm_option                  ? vm_option->name
				   : args_flag(args, "fresh") ? "fresh"
				   : args_flag(args, "rm")    ? "rm"
							      : NULL;

	if (name && !named_exists(name) && (looks_like_image(name) || args_flag(args, "rm"))) {
		err_set(err, ERR_NO_SUCH_SANDBOX, "there is no sandbox named '%s'", name);
		return err_hint(err, "for a new VM of that image, write --image %s", name);
	}
	if (!asks_for_new)
		return client_find(name, client, err);
	return !name || refuse_vm_option(asks_for_new, name, err);
}
