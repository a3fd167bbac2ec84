#include "cmd/lifecycle/named.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "cmd/cli/output.h"
#include "sandbox/named.h"
#include "util/text.h"

struct client *find_leading(struct client *(*find)(const char *name, struct err *err),
			    const struct args *args, struct err *err)
{
	const char *first = args->operands[0];
	struct client *client = find(args->operand_count > 1 ? first : NULL, err);

	if (!client && args->operand_count == 1 && named_exists(first)) {
		err_set(err, ERR_USAGE, "a word is missing after the sandbox's name '%s'", first);
		err_hint(err, "see `esq help %s`", args->command->name);
	}
	return client;
}

bool read_name_and_tag(const struct args *args, const char **name, const char **tag,
		       struct err *err)
{
	*name = args_operand(args, 0);
	*tag = args_operand(args, 1);
	if (args->operand_count != 1)
		return true;

	AUTO(client_free) struct client *usual = client_locate(NULL, &(struct err){ 0 });
	const char *word = *name;

	if (!usual)
		return true;
	*name = NULL;
	*tag = word;
	if (!named_exists(word))
		return true;
	err_set(err, ERR_USAGE, "'%s' could be a tag or the sandbox of that name", word);
	if (!usual->name)
		return err_hint(err, "for the sandbox, write `ESQ_SANDBOX=%s %s`", word,
				args->path);
	if (streq(usual->name, word))
		return err_hint(err,
				"leave it out for the sandbox, or write `%s %s %s` for the tag",
				args->path, word, word);
	return err_hint(err, "write `ESQ_SANDBOX=%s %s` for the sandbox, or `%s %s %s` for the tag",
			word, args->path, args->path, usual->name, word);
}

const char *last_operand(const struct args *args)
{
	return args->operands[args->operand_count - 1];
}

bool refuse_no_name(struct err *err)
{
	err_set(err, ERR_USAGE, "no sandbox was named");
	return err_hint(err, "give its NAME, or set ESQ_SANDBOX; `esq ls -a` lists them");
}

struct client *locate_named(const char *name, struct err *err)
{
	name = client_default_name(name);
	if (name)
		return client_locate(name, err);
	refuse_no_name(err);
	return NULL;
}

bool user_agrees(const char *question)
{
	char answer[16];

	fprintf(stderr, "%s [y/N] ", question);
	if (!fgets(answer, sizeof(answer), stdin))
		return false;
	answer[strcspn(answer, " \r\n")] = '\0';
	return strcasecmp(answer, "y") == 0 || strcasecmp(answer, "yes") == 0;
}

bool confirm_removal(const struct args *args, const char *name, struct err *err)
{
	if (args_flag(args, "force"))
		return true;
	if (!isatty(STDIN_FILENO)) {
		err_set(err, ERR_USAGE,
			"removing '%s' needs a yes, and there is no terminal to ask on", name);
		return err_hint(err, "add --force");
	}

	AUTO(free) char *question =
		xasprintf("Remove the sandbox '%s', with its disk and checkpoints?", name);

	return user_agrees(question) || err_set(err, ERR_USAGE, "'%s' is left as it was", name);
}

void print_running(const struct args *args, const char *name)
{
	AUTO(cJSON_Delete) cJSON *result = cJSON_CreateObject();
	cJSON *vm = json_add_object(result, "vm");

	json_add_string(vm, "name", name);
	json_add_string(vm, "status", "running");
	if (args_flag(args, "json"))
		print_json(result);
	else
		puts(name);
}
