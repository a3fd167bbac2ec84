/* Reads the lists that depmod keeps beside a kernel's modules. */
#ifndef ESQ_AGENT_MODULE_LISTS_H
#define ESQ_AGENT_MODULE_LISTS_H

#include <stdio.h>

#include "util/strlist.h"

/* From modules.dep: the module's file, after those that it needs. */
void module_lists_add_files(FILE *list, const char *module, struct strlist *files);

/* From modules.alias: the modules that answer to a name such as rtnl-link-veth. */
void module_lists_add_aliased(FILE *list, const char *alias, struct strlist *modules);

/* From modules.devname: each character device whose first use loads a module. */
typedef void module_device_fn(const char *name, unsigned major_number, unsigned minor_number);
void module_lists_each_device(FILE *list, module_device_fn *found);

#endif
