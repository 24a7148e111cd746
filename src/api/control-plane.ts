/** With these Leases the control plane elects its own leaders. Whoever else took one would stop it, for the whole cluster. */
const LEASES = ['kube-controller-manager', 'kube-scheduler', 'cloud-controller-manager'];

export const isControlPlaneLease = ({ namespace, name }: { readonly namespace?: string; readonly name: string }) =>
  namespace === 'kube-system' && LEASES.includes(name);
