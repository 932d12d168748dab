package plugins

import (
	"iter"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster-k8s/muster/internal/controller/scheduling"
	"github.com/muster-k8s/muster/scheduler"
)

// ImageLocality prefers nodes that already have a pod's images. An image counts by
// the share of nodes that have it, so that one node does not draw every pod.
type ImageLocality struct {
	dependsOnDomains
	// sizesByImage has, for each image name, its size on each node that has it.
	sizesByImage map[string]map[string]int64
}

// NewImageLocality returns the plugin.
func NewImageLocality() *ImageLocality {
	return &ImageLocality{sizesByImage: map[string]map[string]int64{}}
}

// Name implements scheduler.Plugin.
func (*ImageLocality) Name() string { return "ImageLocality" }

// ObserveNode implements scheduling.NodeObserver.
func (p *ImageLocality) ObserveNode(old, node *corev1.Node) {
	for name := range imagesOn(old) {
		if delete(p.sizesByImage[name], old.Name); len(p.sizesByImage[name]) == 0 {
			delete(p.sizesByImage, name)
		}
	}
	for name, size := range imagesOn(node) {
		if p.sizesByImage[name] == nil {
			p.sizesByImage[name] = map[string]int64{}
		}
		p.sizesByImage[name][node.Name] = size
	}
}

func imagesOn(node *corev1.Node) iter.Seq2[string, int64] {
	return func(yield func(string, int64) bool) {
		if node == nil {
			return
		}
		for _, image := range node.Status.Images {
			for _, name := range image.Names {
				if !yield(name, image.SizeBytes) {
					return
				}
			}
		}
	}
}

// forEachImage visits the pod's images, as nodes name them.
func forEachImage(spec *corev1.PodSpec, visit func(name string)) {
	tagged := func(name string) {
		if !strings.Contains(name[strings.LastIndexByte(name, '/')+1:], ":") {
			name += ":latest"
		}
		visit(name)
	}
	for i := range spec.InitContainers {
		tagged(spec.InitContainers[i].Image)
	}
	for i := range spec.Containers {
		tagged(spec.Containers[i].Image)
	}
	for i := range spec.Volumes {
		if image := spec.Volumes[i].Image; image != nil {
			tagged(image.Reference)
		}
	}
}

// Stamp implements scheduler.Stamped. It tells whether any node has any of the images.
func (p *ImageLocality) Stamp(pod *scheduler.Shape) uint64 {
	var known uint64
	if len(p.sizesByImage) > 0 {
		forEachImage(&pod.Pod.Spec, func(name string) {
			if p.sizesByImage[name] != nil {
				known = 1
			}
		})
	}
	return known
}

// PreScore implements scheduler.ScorePlugin.
func (p *ImageLocality) PreScore(pod *scheduler.Shape, nodes scheduler.Cluster) scheduler.Scorer {
	if p.Stamp(pod) == 0 {
		return nil
	}
	s := &imageScorer{sizesByImage: p.sizesByImage, nodeCount: float64(len(nodes.Nodes()))}
	forEachImage(&pod.Pod.Spec, func(name string) { s.images = append(s.images, name) })
	return s
}

type imageScorer struct {
	sizesByImage map[string]map[string]int64
	images       []string
	nodeCount    float64
}

// Track has nothing to do, since the plugin's index is kept for all shapes at once.
func (*imageScorer) Track(*scheduler.Node) {}

func (s *imageScorer) Class(node *scheduler.Node) uint64 {
	var class uint64
	for _, name := range s.images {
		class = scheduling.Mix(class, uint64(s.sizesByImage[name][node.Object.Name]))
	}
	return class
}

func (s *imageScorer) Score(node *scheduler.Node) int64 {
	// Less than the first is not worth a detour; more than the second, per image, adds nothing.
	const negligible, ample = 23 << 20, 1000 << 20
	var saved int64
	for _, name := range s.images {
		holders := s.sizesByImage[name]
		saved += int64(float64(holders[node.Object.Name]) * (float64(len(holders)) / s.nodeCount))
	}
	most := ample * int64(len(s.images))
	return scheduler.MaxScore * (min(max(saved, negligible), most) - negligible) / (most - negligible)
}
