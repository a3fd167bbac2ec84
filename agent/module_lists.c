#include "agent/module_lists.h"

#include <fnmatch.h>
#include <string.h>

/* Cuts off the next word. It is empty at the end of the line. */
static char *next_word(char **rest)
{
	char *word = *rest + strspn(*rest, " \n");

	*rest = word + strcspn(word, " \n");
	if (**rest)
		*(*rest)++ = '\0';
	return word;
}

/* The kernel makes no difference between - and _ in a module's name. */
static int spelled(char letter)
{
	return letter == '-' ? '_' : letter;
}

static bool is_file_of(const char *path, const char *module)
{
	const char *name = strrchr(path, '/') ? strrchr(path, '/') + 1 : path;

	for (; *module; module++, name++)
		if (spelled(*name) != spelled(*module))
			return false;
	return *name == '.';
}

/* A line is "PATH: PATH PATH...", and each file needs only those after it. */
void module_lists_add_files(FILE *list, const char *module, struct strlist *files)
{
	AUTO(free) char *line = NULL;

	for (size_t room = 0; getline(&line, &room, list) > 0;) {
		AUTO(strlist_release) struct strlist needed = { 0 };
		char *rest = line;

		if (!is_file_of(strsep(&rest, ":"), module) || !rest)
			continue;
		for (const char *path; *(path = next_word(&rest));)
			strlist_add(&needed, path);
		for (size_t i = needed.count; i--;)
			strlist_add(files, needed.items[i]);
		strlist_add(files, line);
	}
}

/* A line is "alias PATTERN MODULE". */
void module_lists_add_aliased(FILE *list, const char *alias, struct strlist *modules)
{
	AUTO(free) char *line = NULL;

	for (size_t room = 0; getline(&line, &room, list) > 0;) {
		char *rest = line;

		if (strcmp(next_word(&rest), "alias") == 0 &&
		    fnmatch(next_word(&rest), alias, 0) == 0 && *rest)
			strlist_add(modules, next_word(&rest));
	}
}

/* A line is "MODULE NAME cMAJOR:MINOR". */
void module_lists_each_device(FILE *list, module_device_fn *found)
{
	AUTO(free) char *line = NULL;

	for (size_t room = 0; getline(&line, &room, list) > 0;) {
		char *rest = line;
		const char *module = next_word(&rest);
		const char *name = next_word(&rest);
		char *numbers = next_word(&rest);

		if (*module == '#' || *numbers != 'c')
			continue;

		unsigned major_number = (unsigned)strtoul(numbers + 1, &numbers, 10);

		if (*numbers == ':')
			found(name, major_number, (unsigned)strtoul(numbers + 1, NULL, 10));
	}
}
