#include "cmd/lifecycle/several.h"

#include <string.h>

#include "cmd/cli/output.h"
#include "sandbox/named.h"
#include "util/files.h"

bool has_labels(const char *dir, const struct args *args)
{
	AUTO(spec_release) struct sandbox_spec spec = { 0 };
	const char *const *wanted = args_values(args, "label");

	if (*wanted)
		spec_read(&spec, dir, &(struct err){ 0 });
	for (; *wanted; wanted++)
		if (strchr(*wanted, '=') ? !strlist_contains(&spec.labels, *wanted)
					 : !strlist_get_env(&spec.labels, *wanted))
			return false;
	return true;
}

static bool find_labelled(const struct args *args, struct strlist *names, struct err *err)
{
	AUTO(strlist_release) struct strlist dirs = { 0 };

	if (args->operand_count)
		return err_set(err, ERR_USAGE, "give either names or --label");
	if (!named_list(&dirs, err))
		return false;
	for (size_t i = 0; i < dirs.count; i++)
		if (has_labels(dirs.items[i], args))
			strlist_add(names, path_name(dirs.items[i]));
	if (!names->count)
		report_note("no sandbox has such a label");
	return true;
}

bool for_each_sandbox(const struct args *args,
		      bool (*work)(const struct args *args, const char *name, struct err *err),
		      struct err *err)
{
	AUTO(strlist_release) struct strlist names = { 0 };
	bool by_label = args_flag(args, "label"), failed = false;

	if (!by_label && !args->operand_count)
		return work(args, NULL, err);
	if (by_label && !find_labelled(args, &names, err))
		return false;
	strlist_add_all(&names, args->operands);
	for (size_t i = 0; i < names.count; i++) {
		struct err failure = { 0 };

		if (work(args, names.items[i], &failure) ||
		    (by_label && !named_exists(names.items[i])))
			continue;
		if (failed)
			print_failure(err);
		*err = failure;
		failed = true;
	}
	if (failed && names.count > 1 && err->kind == ERR_USAGE)
		err->kind = ERR_INVALID; /* status 2 would say that nothing was done */
	return !failed;
}
