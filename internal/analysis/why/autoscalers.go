package why

import (
	"github.com/muster-k8s/muster/internal/analysis/autoscaling"
	"github.com/muster-k8s/muster/internal/core/cluster"
)

// explainNoNewNode returns nil if no node autoscaler is known to have looked at the pod.
func (e *Explainer) explainNoNewNode(pod *cluster.Pod) []*Finding {
	if e.NoNewNode == nil {
		return nil
	}
	return describeRefusalsOfNodes(e.NoNewNode(pod))
}

func describeRefusalsOfNodes(refusals []autoscaling.Refusal) (findings []*Finding) {
	for _, refusal := range refusals {
		finding := stuck(AutoscalerCannotHelp, refusal.Message)
		switch refusal.Reason {
		case autoscaling.AtLimit:
			finding.Code = AutoscalerLimit
		case autoscaling.OtherSize:
			finding.Code = UnknownNodeSize
		case autoscaling.Unsuitable:
		}
		if refusal.Fix != "" {
			finding.fixes = []string{refusal.Fix}
		}
		findings = append(findings, finding)
	}
	return findings
}

// ExplainNoReplacement explains a node that Karpenter does not replace, because one of its pods would have no room.
func ExplainNoReplacement(node cluster.Ref, summary string, pod *cluster.Pod, refusals []autoscaling.Refusal) Explanation {
	finding := stuck(NoRoom, pod.Name+", in "+pod.GetNamespace()+", would fit on no other node")
	finding.Pods = []string{pod.Name}
	return newExplanation(node, summary, finding.because(describeRefusalsOfNodes(refusals)...))
}
