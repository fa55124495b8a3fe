export { type AclOptions, aclRules } from './acl/acl-rules.js';
