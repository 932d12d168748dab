package main

import (
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

const contextName = "muster"

func writeKubeconfig(dir dataDir, server string, admin adminCredentials) error {
	cluster := &clientcmdapi.Cluster{Server: server, CertificateAuthorityData: admin.caCert}
	user := &clientcmdapi.AuthInfo{ClientCertificateData: admin.client.Cert, ClientKeyData: admin.client.Key}
	data, err := clientcmd.Write(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{contextName: cluster},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{contextName: user},
		Contexts:       map[string]*clientcmdapi.Context{contextName: {Cluster: contextName, AuthInfo: contextName}},
		CurrentContext: contextName,
	})
	if err != nil {
		return err
	}
	return writePrivateFile(dir.kubeconfig(), data)
}

func (d dataDir) client() (*kubernetes.Clientset, error) {
	config, err := clientcmd.BuildConfigFromFlags("", d.kubeconfig())
	if err != nil {
		return nil, err
	}
	config.QPS = -1
	return kubernetes.NewForConfig(config)
}
